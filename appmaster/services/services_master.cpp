#include "appmaster/services/services_master.h"

#include <algorithm>
#include <deque>

#include "appmaster/sdk/ports.h"
#include "appmaster/services/services_report.h"
#include "common/event_loop.h"
#include "common/json.h"
#include "common/task_marks.h"
#include "common/units.h"
#include "heddle/master.h"
#include "thrift/codec.h"
#include "thrift/container_environment.h"
#include "wire/services.h"

namespace heddle::services {
namespace {

/// Every instance gets every address, so a large application's answers are paced to bound this process's memory.
constexpr std::int64_t bytes_per_round = mib / 2;
constexpr Duration round_interval = 10ms;
/// Leaves the journal room for what instances record.
constexpr std::int64_t max_scalings = 500'000;

class ServicesMaster final : public sdk::Master, private Driver {
 public:
  ServicesMaster() : plan_(read_plan()), advance_(loop(), [this] { advance(); }), deadline_(loop()), round_(loop()) {}

 private:
  struct Poll {
    std::int64_t known_version;
    Answer answer;
  };

  void on_registered(const sdk::Registration& registration) override {
    files_ = registration.files;
    std::vector<wire::ServiceRecord> journal;
    journal.reserve(registration.journal.size());
    for (const auto& entry : registration.journal) journal.push_back(rpc::decode<wire::ServiceRecord>(entry));
    recorded_ = stored_ = std::ssize(journal);
    // What a drain has cut off starts again, as if it never had.
    if (registration.displaced)
      std::erase_if(journal, [](const auto& record) { return record.event == wire::ServiceEvent::BEGAN; });
    advance_.request();
    core_.emplace(plan_, journal, static_cast<Driver&>(*this));
  }

  /// A grant's priority tells its service. Main ones come first, so that a large pool cannot take all their room.
  std::int32_t priority_of(int service) const {
    return service + (plan_.services[service].is_main ? 0 : static_cast<int>(plan_.services.size()));
  }

  void on_granted(const sdk::Grant& grant) override {
    advance_.request();
    const auto* id = core_->on_granted(grant.priority % static_cast<int>(plan_.services.size()), grant.container_id,
                                       grant.node.name, sdk::reachable_host(grant.node));
    if (id == nullptr) return;
    const auto& service = core_->services()[id->service];
    wire::LaunchSpec spec;
    spec.use_node_binary = true;
    spec.command = {instance_command};
    spec.environment = service.spec.environment;
    spec.environment.merge(inherited_environment());
    spec.environment["HEDDLE_SERVICE"] = service.spec.name;
    spec.environment["HEDDLE_INSTANCE"] = std::to_string(id->index);
    spec.environment[task_name_variable] = service.name_of(id->index);
    spec.files = files_;
    spec.directory = plan_.directory;
    spec.followed = plan_.followed && service.spec.is_main;
    launch(grant, spec);
  }

  void on_exit(const sdk::Exit& exit) override {
    advance_.request();
    polls_.erase(exit.container_id);
    core_->on_exit(exit, Clock::now());
  }

  void on_yield(const std::string& container) override {
    advance_.request();
    core_->on_yield(container);
  }

  void on_call(const std::string& container, const sdk::Call& call, const Answer& answer) override {
    if (call.method != wire::instance_protocol::sync_instance.name) return answer.refuse("no such method");
    advance_.request();
    const auto news = rpc::decode<wire::InstanceNews>(call.body);
    if (const auto older = polls_.extract(container)) older.mapped().answer(rpc::encode(wire::AddressBook()));
    if (core_->on_news(container, news, Clock::now())) polls_.emplace(container, Poll{news.known_version, answer});
  }

  void on_user_call(const std::string& user, const sdk::Call& call, const Answer& answer) override {
    if (call.method != scale_method) return Master::on_user_call(user, call, answer);
    boost::system::error_code malformed;
    const auto request = json::parse(call.body, malformed);
    const auto* name = request.is_object() ? request.get_object().if_contains("service") : nullptr;
    const auto* size = request.is_object() ? request.get_object().if_contains("instances") : nullptr;
    if (name == nullptr || !name->is_string() || size == nullptr || !size->is_int64()) {
      throw Error(Code::invalid, R"(the body of 'scale' is {{"service": NAME, "instances": COUNT}}.)");
    }
    if (recorded_ >= max_scalings) throw Error(Code::limit, "its journal is full. Submit the application again.");
    const std::string service(name->get_string());
    const int before = core_->scale(service, size->get_int64());
    auto line = fmt::format("{} goes from {} to {}.", service, before, format_count(size->get_int64(), "instance"));
    if (const auto shortage = shortage_of(*core_, limit()); !shortage.empty())
      line += fmt::format("\n{} {}", some_will_wait, shortage);
    when_stored([answer, line] { answer(line); });
    advance_.request();
  }

  void on_kill() override {
    core_->stop();
    Master::on_kill();
  }

  void on_abort() override {
    if (core_) core_->stop();
  }

  sdk::Report report() const override { return core_ ? report_of(*core_, limit()) : sdk::Report(); }

  void ask(int service, int count) override {
    const auto& spec = plan_.services[service];
    Master::ask(priority_of(service), rpc::from_wire(spec.size), count, sdk::AskOptions{spec.label});
  }

  void release(const std::string& container) override {
    polls_.erase(container);
    Master::release(container);
  }

  void record(const wire::ServiceRecord& record) override {
    ++recorded_;
    journal(rpc::encode(record), [this] {
      ++stored_;
      advance_.request();
    });
  }

  void end(bool succeeded, const std::string& message) override {
    when_stored([=, this] { succeeded ? succeed() : fail(message); });
  }

  /// Runs `action` from advance(), once all that has been recorded so far is stored.
  void when_stored(std::function<void()> action) { after_storing_.emplace_back(recorded_, std::move(action)); }

  void advance() {
    core_->advance(Clock::now());
    for (; !after_storing_.empty() && after_storing_.front().first <= stored_; after_storing_.pop_front()) {
      after_storing_.front().second();
    }
    deadline_.at(core_->next_deadline(), [this] { advance(); });
    if (!round_.pending()) answer_polls();
    report_changed();
  }

  /// A first answer lets a command start, so it waits for the journal. Those that are furthest behind go first.
  void answer_polls() {
    if (stored_ < recorded_ || core_->ended()) return;
    std::vector<std::pair<std::int64_t, std::string>> behind;
    for (const auto& [container, poll] : polls_) {
      if (poll.known_version < core_->addresses_version()) behind.emplace_back(poll.known_version, container);
    }
    if (behind.empty()) return;
    std::ranges::sort(behind);
    const auto book = rpc::encode(core_->addresses());
    behind.resize(std::min<std::size_t>(behind.size(), 1 + bytes_per_round / book.size()));
    for (const auto& [version, container] : behind) polls_.extract(container).mapped().answer(book);
    round_.after(round_interval, [this] { answer_polls(); });
  }

  wire::ServicePlan plan_;
  std::vector<wire::StagedFile> files_;
  std::optional<ServicesCore> core_;
  std::map<std::string, Poll> polls_;
  std::int64_t recorded_ = 0;
  std::int64_t stored_ = 0;
  std::deque<std::pair<std::int64_t, std::function<void()>>> after_storing_;
  Deferred advance_;
  Timer deadline_;
  Timer round_;
};

}  // namespace

wire::ServicePlan read_plan() {
  const auto folder = rpc::ContainerEnvironment::read().files_directory;
  return rpc::decode<wire::ServicePlan>(read_file(fmt::format("{}/{}", folder, plan_file)));
}

int run_master() { return ServicesMaster().run(); }

}  // namespace heddle::services
