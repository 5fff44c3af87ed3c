#include "appmaster/sdk/session.h"

#include <csignal>

#include "appmaster/sdk/external.h"
#include "common/text.h"
#include "thrift/certificates.h"
#include "wire/container.h"
#include "wire/master.h"

namespace heddle::sdk {
namespace {

using State = wire::ApplicationState;

constexpr Duration poll_time = 30s;
constexpr Duration poll_deadline = poll_time + 30s;
constexpr Duration launch_deadline = 30s;
constexpr Duration report_interval = 100ms;

}  // namespace

Session::Session(Master& master)
    : master_(master),
      external_(environment_variable("HEDDLE_CONTAINER_TOKEN").empty()),
      environment_(external_ ? rpc::ContainerEnvironment() : rpc::ContainerEnvironment::read()),
      allocate_(loop_, [this] { allocate(); }),
      report_timer_(loop_) {}

int Session::run() {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    if (external_) return run_outside();
    const SignalWatch signals(loop_, {SIGTERM}, [this](int) {
      if (environment_.embedded && !outcome_) master_.on_abort();
      loop_.stop();
    });
    serve();
    return 0;
  } catch (const std::exception& exception) {
    fmt::print(stderr, "heddle: {}\n", printable(exception.what(), true));
    return 1;
  }
}

int Session::run_outside() {
  External external;
  environment_ = external.environment();
  try {
    // The first signal is a kill, and the second does not wait for its end.
    const SignalWatch signals(loop_, {SIGINT, SIGTERM}, [this, first = true](int) mutable {
      std::exchange(first, false) ? post([this] { master_.on_kill(); }) : loop_.stop();
    });
    serve();
  } catch (const Error& error) {
    // That is also the answer to a repeated finish_application.
    if (error.code() != Code::stale) throw;
  }
  return external.conclude();
}

void Session::register_master() {
  resourcemanager_.emplace(
      loop_, rpc::Endpoint{environment_.resourcemanager_address, rpc::resourcemanager_name, environment_.authority},
      environment_.token);
  resourcemanager_->call(wire::master_protocol::register_master, {}, {rpc::no_deadline}, [this](auto& result) {
    journal_size_ = std::ssize(result.value().journal);
    files_ = result.response.files;
    registered_ = true;
    allocate_.request();
    master_.on_registered(result.response);
    for (auto& action : std::exchange(early_, {})) post(std::move(action));
  });
}

void Session::serve() {
  register_master();
  while (true) {
    try {
      return loop_.run();
    } catch (const std::exception& exception) {
      if (!registered_ || outcome_ || Error::from(exception).code() == Code::stale) throw;
      master_.on_abort();
      finish(State::FAILED, exception.what());
    }
  }
}

rpc::Client& Session::resourcemanager() {
  if (!registered_) throw Error(Code::invalid, "a master can journal or finish only from on_registered() on.");
  return *resourcemanager_;
}

/// A debugger may hold an external master for any time, and a deadline that passed meanwhile would cut its connection.
rpc::CallOptions Session::within(Duration deadline) const { return {external_ ? rpc::no_deadline : deadline}; }

void Session::post(std::function<void()> action) {
  loop_.post([this, action = std::move(action)] {
    if (!registered_) return early_.push_back(action);
    if (!outcome_) action();
  });
}

void Session::after(Duration delay, std::function<void()> action) {
  const auto timer = timers_.emplace(timers_.end(), loop_);
  timer->after(delay, [this, timer, action = std::move(action)] {
    post(action);
    loop_.post([this, timer] { timers_.erase(timer); });
  });
}

void Session::ask(std::int32_t priority, const Resources& size, const std::string& place, std::int32_t count,
                  const AskOptions& options) {
  if (asks_.set(priority, size, place, count, options, last_call_ + 1)) allocate_.request();
}

void Session::release(const std::string& container) {
  if (held_.contains(container) && releasing_.insert(container).second) allocate_.request();
}

void Session::need_nodes(const std::set<std::string>& nodes) {
  if (std::exchange(needed_nodes_, nodes) != nodes) allocate_.request();
}

void Session::report_changed(bool urgent) {
  const auto send = [this] {
    report_due_ = true;
    allocate_.request();
  };
  if (urgent) return send();
  if (!report_timer_.pending()) report_timer_.after(report_interval, send);
}

void Session::allocate() {
  if (!registered_ || outcome_) return;
  wire::AllocateRequest request;
  request.number = ++last_call_;
  request.acknowledged = applied_;
  request.asks = asks_.unconfirmed();
  request.release.assign(releasing_.begin(), releasing_.end());
  request.__set_needed_nodes(needed_nodes_);
  request.wait_millis = static_cast<std::int32_t>(to_millis(poll_time));
  if (std::exchange(report_due_, false)) request.__set_report(master_.report());
  resourcemanager().call(
      wire::master_protocol::allocate, request, within(poll_deadline),
      [this, number = request.number, acknowledged = applied_, released = request.release](auto& result) {
        if (outcome_) return;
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

void Session::apply(const wire::AllocateResponse& news) {
  applied_ = news.number;
  // An event may set an ask, and must count from a table that has seen only the grants delivered so far.
  for (const auto& grant : news.grants) {
    asks_.count_grant(grant);
    held_.insert(grant.container_id);
    if (!outcome_) master_.on_granted(grant);
  }
  for (auto exit : news.exits) {
    held_.erase(exit.container_id);
    if (auto failure = launch_failures_.extract(exit.container_id);
        failure && exit.reason == wire::ExitReason::STOPPED) {
      exit.reason = wire::ExitReason::LAUNCH_FAILED;
      exit.message = std::move(failure.mapped());
    }
    if (!outcome_) master_.on_exit(exit);
  }
  for (const auto& node : news.lost_nodes) {
    if (!outcome_) master_.on_node_lost(node);
  }
  for (const auto& container : news.yield_containers) {
    if (!outcome_ && held_.contains(container)) master_.on_yield(container);
  }
  for (const auto& call : news.user_calls) {
    if (!outcome_) deliver(call);
  }
  if (news.kill_requested && !outcome_) master_.on_kill();
}

Session::Node& Session::node_of(const wire::Grant& grant) {
  auto& node = nodes_[grant.node.name];
  if (!node || node->registration < grant.registration) {
    const auto endpoint = environment_.control_endpoint(grant.node.name, grant.node.address);
    node.reset(new Node{{loop_, endpoint, environment_.token}, 0, grant.registration});
    take_calls(grant.node.name);
  }
  return *node;
}

void Session::launch(const wire::Grant& grant, const wire::LaunchSpec& spec) {
  wire::StartContainerRequest request;
  request.grant = grant;
  request.spec = spec;
  node_of(grant).client.call(wire::container_protocol::start_container, request, within(launch_deadline),
                             [this, id = grant.container_id, node = grant.node.name](auto& result) {
                               if (outcome_ || !held_.contains(id)) return;
                               if (!result.error) return master_.on_launched(id);
                               launch_failures_[id] =
                                   fmt::format("could not start on {}: {}", node, result.error->what());
                               release(id);
                             });
}

void Session::take_calls(const std::string& name) {
  wire::TakeCallsRequest request;
  request.after = nodes_.at(name)->last_call;
  request.wait_millis = static_cast<std::int32_t>(to_millis(poll_time));
  nodes_.at(name)->client.call(wire::container_protocol::take_calls, request, within(poll_deadline),
                               [this, name](auto& result) {
                                 // A node that refuses us has restarted, and its loss is on its way from the
                                 // ResourceManager.
                                 if (outcome_ || (result.error && !result.error->is_outage())) return;
                                 const auto& calls = result.response.calls;
                                 if (!calls.empty()) nodes_.at(name)->last_call = calls.back().number;
                                 take_calls(name);
                                 for (const auto& call : calls) deliver(name, call);
                               });
}

void Session::deliver(const std::string& name, const wire::WaitingCall& call) {
  if (outcome_ || !held_.contains(call.container_id)) return;
  master_.on_call(call.container_id, call.call, Answer([this, name, number = call.number](auto answer) {
                    answer.number = number;
                    nodes_.at(name)->client.call(wire::container_protocol::answer_call, answer, {rpc::no_deadline},
                                                 [](auto&) {});
                  }));
}

void Session::deliver(const wire::UserCall& call) {
  const Answer answer([this, number = call.number](auto request) {
    request.number = number;
    resourcemanager().call(wire::master_protocol::answer_user, request, {rpc::no_deadline}, [](auto&) {});
  });
  try {
    master_.on_user_call(call.user, call.call, answer);
  } catch (const std::exception& exception) {
    const auto error = rpc::to_wire(Error::from(exception));
    answer.refuse(error.message, error.code);
  }
}

void Session::journal(std::string entry, std::function<void()> stored) {
  if (outcome_) return;
  wire::JournalRequest request;
  request.index = journal_size_++;
  request.entry = std::move(entry);
  resourcemanager().call(wire::master_protocol::append_journal, request, {rpc::no_deadline},
                         [this, stored = std::move(stored)](auto& result) {
                           if (outcome_) return;
                           result.value();
                           if (stored) stored();
                         });
}

void Session::finish(State::type outcome, const std::string& message) {
  if (outcome_) return;
  wire::FinishRequest request;
  request.state = outcome;
  request.message = message;
  request.report = master_.report();
  if (outcome == State::SUCCEEDED) request.report.progress = 1;
  outcome_ = std::move(request);
  send_outcome();
}

void Session::send_outcome() {
  resourcemanager().call(
      wire::master_protocol::finish_application, *outcome_, {rpc::no_deadline}, [this](auto& result) {
        const bool refused =
            result.error && (result.error->code() == Code::invalid || result.error->code() == Code::limit);
        if (refused && !std::exchange(report_refused_, true)) {
          fmt::print(stderr, "heddle: the last report is left out: {}\n", result.error->what());
          outcome_->report = {};
          return send_outcome();
        }
        result.value();
        loop_.stop();
      });
}

}  // namespace heddle::sdk
