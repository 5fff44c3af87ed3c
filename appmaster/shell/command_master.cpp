// The master of a lone command or a gang. Its members start together and, if one fails, stop together.
#include <algorithm>
#include <csignal>

#include "appmaster/sdk/ports.h"
#include "appmaster/shell/causes.h"
#include "appmaster/shell/plan.h"
#include "appmaster/shell/shell_master.h"
#include "appmaster/shell/warnings.h"
#include "common/crypto.h"
#include "common/event_loop.h"
#include "common/task_marks.h"
#include "common/text.h"
#include "heddle/master.h"
#include "thrift/codec.h"
#include "wire/run.h"

namespace heddle::shell {
namespace {

using Reason = wire::ExitReason;

constexpr int max_launches = 3;
constexpr int timeout_exit_code = 124;  // As timeout(1) gives.
constexpr std::size_t reported_starts = 200;
constexpr int tail_lines = 10;

/// Why the members are being stopped.
struct Cause {
  /// A later kind explains an earlier one: when a member is lost, its peers may well fail first.
  enum class Kind : std::uint8_t { failed, out_of_memory, launch_failed, lost, preempted, not_runnable };

  Kind kind;
  std::string message;
  std::optional<int> exit_code;
  std::optional<int> rank;
  std::string stderr_tail;
};

class CommandMaster final : public sdk::Master {
 public:
  explicit CommandMaster(wire::RunPlan plan) : plan_(std::move(plan)), deadline_(loop()) {}

 private:
  struct Member {
    wire::Grant grant;
    std::optional<Answer> waiting;
    int port = 0;
    bool exited = false;
  };

  bool is_gang() const { return plan_.gang_size > 0; }
  int size() const { return std::max(plan_.gang_size, 1); }
  const char* whole() const { return is_gang() ? "the gang" : "the command"; }
  std::string name_of(int rank) const {
    return is_gang() ? fmt::format("member {} on {}", rank, members_[rank].grant.node.name) : whole();
  }

  std::optional<int> rank_of(const std::string& container) const {
    const auto found = ranks_.find(container);
    return found == ranks_.end() ? std::nullopt : std::optional(found->second);
  }

  void on_registered(const wire::MasterRegistration& registration) override {
    spec_ =
        launch_spec(plan_, {member_command, is_gang() ? "gang" : "lone"}, registration.files, inherited_environment());
    if (registration.journal.empty()) return ask_for_members();
    // Only --retries says that the command is safe to repeat.
    retries_used_ = to_number<int>(registration.journal.back()).value_or(0);
    if (registration.displaced) return conclude({Cause::Kind::preempted, "its master was stopped, to drain a node"});
    conclude({Cause::Kind::failed, fmt::format("{} was cut off by a restart", whole())},
             ", and is not run twice. Submit it again.");
  }

  void ask_for_members() {
    members_.clear();
    ranks_.clear();
    cause_.reset();
    ready_ = exited_ = 0;
    journalled_ = started_ = false;
    ask(0, rpc::from_wire(plan_.size), size(), sdk::AskOptions{plan_.label, size() > 1});
  }

  void on_granted(const wire::Grant& grant) override {
    if (std::ssize(members_) == size()) return release(grant.container_id);
    members_.push_back({grant});
    if (std::ssize(members_) < size()) return;
    // Neighbours in rank talk most, so they share a node where they can.
    std::ranges::stable_sort(members_, {}, [](const Member& member) { return member.grant.node.name; });
    for (int rank = 0; rank < size(); ++rank) {
      ranks_[members_[rank].grant.container_id] = rank;
      spec_.environment[task_name_variable] = std::to_string(rank);
      launch(members_[rank].grant, spec_);
    }
    journal(std::to_string(retries_used_), [this, round = ++rounds_] {
      if (round != rounds_) return;
      journalled_ = true;
      start_if_ready();
    });
  }

  void on_launched(const std::string& container) override {
    if (rank_of(container) != 0) return;
    if (starts_.size() == reported_starts) starts_.erase(starts_.begin());
    starts_.push_back(
        {{"container", container}, {"node", members_[0].grant.node.name}, {"after", json_text(restart_)}});
    report_changed(true);
  }

  void on_call(const std::string& container, const wire::MasterCall& call, const Answer& answer) override {
    if (warnings_.take(call, answer)) return report_changed(true);
    const auto rank = rank_of(container);
    if (!rank || call.method != wire::run_protocol::await_start.name) return answer.refuse("no such call");
    const auto ready = rpc::decode<wire::MemberReady>(call.body);
    if (!ready.not_runnable.empty()) return stop_all({Cause::Kind::not_runnable, ready.not_runnable, ready.exit_code});
    auto& member = members_[*rank];
    if (!member.waiting) ++ready_;
    member.waiting = answer;
    member.port = ready.port;
    started_ ? answer(start_message(*rank)) : start_if_ready();
  }

  void start_if_ready() {
    if (ready_ < size() || !journalled_ || cause_ || std::exchange(started_, true)) return;
    shared_ = is_gang() ? gang_variables() : Environment();
    shared_["HEDDLE_TASK_RETRY"] = std::to_string(retries_used_);
    for (int rank = 0; rank < size(); ++rank) members_[rank].waiting.value()(start_message(rank));
    if (is_gang()) report_changed(true);
    if (plan_.timeout_millis == 0) return;
    deadline_.after(std::chrono::milliseconds(plan_.timeout_millis), [this] {
      stop_all(
          {Cause::Kind::failed, fmt::format("{} {}", whole(), timeout_cause(plan_.timeout_millis)), timeout_exit_code});
    });
  }

  /// To PyTorch each member is a node of its own, because it sees only its own GPUs, from number 0.
  Environment gang_variables() const {
    std::vector<std::string> hosts;
    std::vector<std::string> addresses;
    for (const auto& member : members_) {
      hosts.push_back(sdk::reachable_host(member.grant.node));
      addresses.push_back(sdk::address_of(hosts.back(), member.port));
    }
    const auto count = std::to_string(size());
    const auto port = std::to_string(members_[0].port);
    Environment variables = {{"HEDDLE_GANG_SIZE", count},
                             {"HEDDLE_GANG_HOSTS", join(hosts, ",")},
                             {"HEDDLE_GANG_ADDRESSES", join(addresses, ",")},
                             {"HEDDLE_GANG_SECRET", to_hex(random_bytes(32))},
                             {"MASTER_ADDR", hosts[0]},
                             {"MASTER_PORT", port},
                             {"WORLD_SIZE", count},
                             {"LOCAL_RANK", "0"},
                             {"LOCAL_WORLD_SIZE", "1"},
                             {"PET_NNODES", count},
                             // torchrun joins it to the port, so it needs an IPv6 address in brackets.
                             {"PET_MASTER_ADDR", addresses[0].substr(0, addresses[0].rfind(':'))},
                             {"PET_MASTER_PORT", port}};
    if (const auto gpus = plan_.size.named.find("gpu"); gpus != plan_.size.named.end()) {
      variables["PET_NPROC_PER_NODE"] = std::to_string(gpus->second);
    }
    return variables;
  }

  std::string start_message(int rank) const {
    wire::MemberStart start;
    auto& variables = start.variables = shared_;
    const auto& number = variables["HEDDLE_TASK_INDEX"] = std::to_string(rank);
    if (is_gang()) {
      for (const char* name : {"RANK", "NODE_RANK", "PET_NODE_RANK"}) variables[name] = number;
      variables["HEDDLE_GANG_PORT"] = std::to_string(members_[rank].port);
    }
    return rpc::encode(start);
  }

  void on_exit(const wire::ContainerExit& exit) override {
    const auto rank = rank_of(exit.container_id);
    if (!rank) return;
    members_[*rank].exited = true;
    ++exited_;
    peak_memory_ = std::max(peak_memory_, exit.peak_memory_bytes);
    cpu_micros_ += exit.cpu_micros;
    if (!sdk::succeeded(exit) && !(cause_ && exit.reason == Reason::STOPPED)) stop_all(cause_of(*rank, exit));
    if (exited_ < size()) return report_changed();
    deadline_.cancel();
    if (cause_) return conclude(*cause_);
    exit_code_ = 0;
    succeed();
  }

  Cause cause_of(int rank, const wire::ContainerExit& exit) const {
    Cause cause{Cause::Kind::failed, fmt::format("{} {}", name_of(rank), exit.message), {}, rank, exit.stderr_tail};
    switch (exit.reason) {
      case Reason::EXITED: cause.exit_code = exit.code; break;
      case Reason::SIGNALED: cause.exit_code = ExitStatus{.signal = exit.code}.shell_code(); break;
      case Reason::OUT_OF_MEMORY:
        cause.kind = Cause::Kind::out_of_memory;
        cause.message = memory_cause(cause.message);
        cause.exit_code = ExitStatus{.signal = SIGKILL}.shell_code();
        break;
      case Reason::NOT_RUNNABLE:
        cause.kind = Cause::Kind::not_runnable;
        cause.exit_code = exit.code;
        break;
      case Reason::LAUNCH_FAILED:
      case Reason::EXPIRED: cause.kind = Cause::Kind::launch_failed; break;
      case Reason::PREEMPTED: cause.kind = Cause::Kind::preempted; break;
      default: cause.kind = Cause::Kind::lost;
    }
    return cause;
  }

  void stop_all(Cause cause) {
    if (!cause_ || cause.kind > cause_->kind) cause_ = std::move(cause);
    deadline_.cancel();
    for (const auto& member : members_) {
      if (!member.exited) release(member.grant.container_id);
    }
  }

  /// Starts again, or fails.
  void conclude(Cause cause, std::string_view advice = "") {
    const bool own_fault = cause.kind <= Cause::Kind::out_of_memory;
    const bool again = own_fault                                  ? retries_used_ < plan_.retries
                       : cause.kind == Cause::Kind::launch_failed ? ++failed_launches_ < max_launches
                                                                  : cause.kind != Cause::Kind::not_runnable;
    if (again) {
      retries_used_ += own_fault ? 1 : 0;
      ++restarts_;
      preemptions_ += cause.kind == Cause::Kind::preempted ? 1 : 0;
      restart_ = std::move(cause.message);
      report_changed(true);
      return ask_for_members();
    }
    exit_code_ = cause.exit_code;
    failed_rank_ = cause.rank;
    const auto tail = is_gang() ? last_lines(cause.stderr_tail, tail_lines) : "";
    fail(fmt::format("{}{}{}{}", cause.message, advice, tail.empty() ? "" : ":\n", tail));
  }

  wire::Report report() const override {
    auto fields = retry_fields(plan_, "");
    warnings_.add_to(fields);
    fields["starts"] = starts_;
    if (!starts_.empty()) {
      for (const char* name : {"container", "node"}) fields[name] = starts_.back().at(name);
    }
    if (restarts_ > 0) {
      const auto times = format_count(restarts_, "time");
      fields["notes"] = json::array{json_text(
          preemptions_ == restarts_ ? fmt::format("It was preempted {}, and started again.", times)
                                    : fmt::format("It was started again {}, last because {}", times, restart_))};
    }
    if (is_gang() && started_) {
      auto& members = fields["members"].emplace_array();
      for (const auto& member : members_) {
        members.push_back({{"container", member.grant.container_id},
                           {"node", member.grant.node.name},
                           {"address", sdk::address_of(sdk::reachable_host(member.grant.node), member.port)}});
      }
      fields["status"] = fmt::format("{} running", format_count(size() - exited_, "member"));
    }
    if (is_gang() && failed_rank_) fields["failed_rank"] = *failed_rank_;
    if (exit_code_) fields["exit_code"] = *exit_code_;
    if (peak_memory_ > 0) {
      fields["peak_memory_bytes"] = peak_memory_;
      fields["cpu_millis"] = cpu_micros_ / 1000;
    }
    wire::Report report;
    report.progress = exit_code_ ? 1 : 0;
    report.json = json::serialize(fields);
    return report;
  }

  wire::RunPlan plan_;
  wire::LaunchSpec spec_;
  Warnings warnings_;

  // Of the present round.
  std::vector<Member> members_;
  std::map<std::string, int> ranks_;
  Environment shared_;
  std::optional<Cause> cause_;
  Timer deadline_;
  int ready_ = 0;
  int exited_ = 0;
  bool journalled_ = false;
  bool started_ = false;

  int rounds_ = 0;
  int restarts_ = 0;
  int preemptions_ = 0;
  int retries_used_ = 0;
  int failed_launches_ = 0;
  std::string restart_;  ///< Why it was last started again.
  json::array starts_;   ///< The container of rank 0, for each round.
  std::optional<int> exit_code_;
  std::optional<int> failed_rank_;
  std::int64_t peak_memory_ = 0;
  std::int64_t cpu_micros_ = 0;
};

}  // namespace

int run_command_master(wire::RunPlan plan) { return CommandMaster(std::move(plan)).run(); }

}  // namespace heddle::shell
