#include "appmaster/sdk/master.h"

#include <csignal>

#include "thrift/certificates.h"
#include "wire/container.h"
#include "wire/master.h"

namespace heddle::sdk {
namespace {

constexpr Duration poll_time = 30s;
constexpr Duration poll_deadline = poll_time + 30s;
constexpr Duration report_interval = 100ms;

}  // namespace

Master::Master()
    : environment_(rpc::ContainerEnvironment::read()),
      resourcemanager_(loop_, {environment_.resourcemanager_address, rpc::resourcemanager_name, environment_.authority},
                       environment_.token),
      allocate_(loop_, [this] { allocate(); }),
      report_timer_(loop_) {}

Master::~Master() = default;

int Master::run() {
  const SignalWatch signals(loop_, {SIGTERM}, [this](int) {
    if (environment_.embedded && !finishing_) on_abort();
    loop_.stop();
  });
  resourcemanager_.call(wire::master_protocol::register_master, {}, {rpc::no_deadline}, [this](auto& result) {
    journal_size_ = std::ssize(result.value().journal);
    allocate_.request();
    on_registered(result.response);
  });
  while (true) {
    try {
      loop_.run();
      return 0;
    } catch (const std::exception& exception) {
      if (finishing_ || Error::from(exception).code() == Code::stale) throw;
      on_abort();
      finish(wire::ApplicationState::FAILED, exception.what());
    }
  }
}

void Master::on_call(const std::string& /*container*/, const wire::MasterCall& call, const Answer& /*answer*/) {
  throw Error(Code::invalid, "a container called '{}', and this master takes no calls", call.method);
}

Environment Master::inherited_environment() {
  auto environment = own_environment();
  rpc::ContainerEnvironment::remove_secrets(environment);
  return environment;
}

void Master::ask(std::int32_t priority, const Resources& size, std::int32_t count, const AskOptions& options) {
  if (asks_.set(priority, size, "", count, options, last_call_ + 1)) allocate_.request();
}

void Master::ask(std::int32_t priority, const Resources& size, std::int32_t count, const std::string& place) {
  if (asks_.set(priority, size, place, count, {}, last_call_ + 1)) allocate_.request();
}

void Master::release(const std::string& container) {
  if (held_.contains(container) && releasing_.insert(container).second) allocate_.request();
}

void Master::need_nodes(const std::set<std::string>& nodes) {
  if (std::exchange(needed_nodes_, nodes) != nodes) allocate_.request();
}

void Master::report_changed(bool urgent) {
  const auto send = [this] {
    report_due_ = true;
    allocate_.request();
  };
  if (urgent) return send();
  if (!report_timer_.pending()) report_timer_.after(report_interval, send);
}

void Master::allocate() {
  if (finishing_) return;
  wire::AllocateRequest request;
  request.number = ++last_call_;
  request.acknowledged = applied_;
  request.asks = asks_.unconfirmed();
  request.release.assign(releasing_.begin(), releasing_.end());
  request.__set_needed_nodes(needed_nodes_);
  request.wait_millis = static_cast<std::int32_t>(to_millis(poll_time));
  if (std::exchange(report_due_, false)) request.__set_report(report());
  resourcemanager_.call(
      wire::master_protocol::allocate, request, {poll_deadline},
      [this, number = request.number, acknowledged = applied_, released = request.release](auto& result) {
        if (finishing_) return;
        if (number == last_call_) allocate_.request();
        if (result.error && result.error->is_outage()) {
          report_due_ = true;
          return;
        }
        const auto& news = result.value();
        asks_.confirm(number);
        for (const auto& container : released) releasing_.erase(container);
        limit_ = rpc::from_wire(news.limit);
        waits_ = news.waits;
        if (news.number <= applied_) return;
        allocate_.request();
        // If another reply came in between, this one repeats its events. The next call gets the rest.
        if (acknowledged == applied_) apply(news);
      });
}

void Master::apply(const wire::AllocateResponse& news) {
  applied_ = news.number;
  // An event may set an ask, and must count from a table that has seen only the grants delivered so far.
  for (const auto& grant : news.grants) {
    asks_.count_grant(grant);
    held_.insert(grant.container_id);
    if (!finishing_) on_granted(grant);
  }
  for (auto exit : news.exits) {
    held_.erase(exit.container_id);
    if (auto failure = launch_failures_.extract(exit.container_id);
        failure && exit.reason == wire::ExitReason::STOPPED) {
      exit.reason = wire::ExitReason::LAUNCH_FAILED;
      exit.message = std::move(failure.mapped());
    }
    if (!finishing_) on_exit(exit);
  }
  for (const auto& node : news.lost_nodes) {
    if (!finishing_) on_node_lost(node);
  }
  for (const auto& container : news.yield_containers) {
    if (!finishing_ && held_.contains(container)) on_yield(container);
  }
  if (news.kill_requested && !finishing_) on_kill();
}

Master::Node& Master::node_of(const wire::Grant& grant) {
  auto& node = nodes_[grant.node.name];
  if (!node || node->registration < grant.registration) {
    const auto endpoint = environment_.control_endpoint(grant.node.name, grant.node.address);
    node.reset(new Node{{loop_, endpoint, environment_.token}, 0, grant.registration});
    take_calls(grant.node.name);
  }
  return *node;
}

void Master::launch(const wire::Grant& grant, const wire::LaunchSpec& spec) {
  wire::StartContainerRequest request;
  request.grant = grant;
  request.spec = spec;
  node_of(grant).client.call(wire::container_protocol::start_container, request, {},
                             [this, id = grant.container_id, node = grant.node.name](auto& result) {
                               if (finishing_ || !held_.contains(id)) return;
                               if (!result.error) return on_launched(id);
                               launch_failures_[id] =
                                   fmt::format("could not start on {}: {}", node, result.error->what());
                               release(id);
                             });
}

void Master::take_calls(const std::string& name) {
  wire::TakeCallsRequest request;
  request.after = nodes_.at(name)->last_call;
  request.wait_millis = static_cast<std::int32_t>(to_millis(poll_time));
  nodes_.at(name)->client.call(wire::container_protocol::take_calls, request, {poll_deadline},
                               [this, name](auto& result) {
                                 // A node that refuses us has restarted, and its loss is on its way from the
                                 // ResourceManager.
                                 if (finishing_ || (result.error && !result.error->is_outage())) return;
                                 const auto& calls = result.response.calls;
                                 if (!calls.empty()) nodes_.at(name)->last_call = calls.back().number;
                                 take_calls(name);
                                 for (const auto& call : calls) deliver(name, call);
                               });
}

void Master::deliver(const std::string& name, const wire::WaitingCall& call) {
  if (finishing_ || !held_.contains(call.container_id)) return;
  on_call(call.container_id, call.call, [this, name, number = call.number](std::string body) {
    wire::AnswerCallRequest answer;
    answer.number = number;
    answer.body = std::move(body);
    nodes_.at(name)->client.call(wire::container_protocol::answer_call, answer, {rpc::no_deadline}, [](auto&) {});
  });
}

void Master::journal(std::string entry, std::function<void()> stored) {
  wire::JournalRequest request;
  request.index = journal_size_++;
  request.entry = std::move(entry);
  resourcemanager_.call(wire::master_protocol::append_journal, request, {rpc::no_deadline},
                        [this, stored = std::move(stored)](auto& result) {
                          result.value();
                          if (!finishing_) stored();
                        });
}

void Master::finish(wire::ApplicationState::type outcome, const std::string& message) {
  if (std::exchange(finishing_, true)) return;
  wire::FinishRequest request;
  request.state = outcome;
  request.message = message;
  request.report = report();
  resourcemanager_.call(wire::master_protocol::finish_application, request, {rpc::no_deadline}, [this](auto& result) {
    result.value();
    loop_.stop();
  });
}

}  // namespace heddle::sdk
