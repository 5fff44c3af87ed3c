#include "appmaster/shell/shell_master.h"

#include "common/error.h"
#include "common/json.h"
#include "common/process.h"
#include "common/text.h"
#include "common/units.h"
#include "heddle/master.h"

namespace heddle::shell {
namespace {

using State = wire::ApplicationState;
using Reason = wire::ExitReason;

constexpr int max_launches = 3;

class ShellMaster final : public sdk::Master {
 public:
  explicit ShellMaster(Task task) : task_(std::move(task)) {}

 private:
  void on_registered(const wire::MasterRegistration& registration) override {
    // Nothing says that the command is safe to repeat.
    if (!registration.journal.empty()) {
      return finish(State::FAILED, "the command was cut off by a restart, and is not run twice. Submit it again.");
    }
    files_ = registration.files;
    ask_for_container();
  }

  void ask_for_container() { ask(0, task_.size, 1, sdk::AskOptions{task_.label}); }

  void on_granted(const wire::Grant& grant) override {
    node_ = grant.node.name;
    journal(grant.container_id, [this, grant] {
      wire::LaunchSpec spec;
      spec.command = task_.command;
      spec.environment = inherited_environment();
      spec.environment["HEDDLE_TASK_INDEX"] = "0";
      spec.files = files_;
      spec.directory = task_.directory;
      launch(grant, spec);
    });
  }

  void on_launched(const std::string& container) override {
    container_ = container;
    report_changed(true);
  }

  void on_exit(const wire::ContainerExit& exit) override {
    const bool never_ran = exit.reason == Reason::LAUNCH_FAILED || exit.reason == Reason::EXPIRED;
    if (never_ran && ++launches_ < max_launches) return ask_for_container();
    if (exit.reason == Reason::PREEMPTED) {
      ++preemptions_;
      report_changed(true);
      return ask_for_container();
    }
    container_ = exit.container_id;
    exit_ = exit;
    if (exit.reason == Reason::EXITED && exit.code == 0) return finish(State::SUCCEEDED, "");
    finish(State::FAILED, (exit.reason == Reason::NOT_RUNNABLE ? "" : "the command ") + exit.message);
  }

  wire::Report report() const override {
    json::object fields;
    if (!container_.empty()) fields = {{"container", container_}, {"node", node_}};
    if (preemptions_ > 0) {
      fields["notes"] = json::array{json::string(
          fmt::format("The command was preempted {}, and started again.", format_count(preemptions_, "time")))};
    }
    if (exit_) {
      const auto reason = exit_->reason;
      if (reason == Reason::SIGNALED) fields["exit_code"] = ExitStatus{.signal = exit_->code}.shell_code();
      if (reason == Reason::EXITED || reason == Reason::NOT_RUNNABLE) fields["exit_code"] = exit_->code;
      fields["peak_memory_bytes"] = exit_->peak_memory_bytes;
      fields["cpu_millis"] = exit_->cpu_micros / 1000;
    }
    wire::Report report;
    report.progress = exit_ ? 1 : 0;
    report.json = json::serialize(fields);
    return report;
  }

  Task task_;
  std::vector<wire::StagedFile> files_;
  std::string container_;
  std::string node_;
  int launches_ = 0;
  int preemptions_ = 0;
  std::optional<wire::ContainerExit> exit_;
};

}  // namespace

std::vector<std::string> Task::to_arguments() const {
  std::vector<std::string> arguments = {fmt::format("{}m", size.millicores), std::to_string(size.memory),
                                        std::to_string(size.named.contains("gpu") ? size.named.at("gpu") : 0), label,
                                        directory};
  arguments.insert(arguments.end(), command.begin(), command.end());
  return arguments;
}

Task Task::from_arguments(const std::vector<std::string>& arguments) {
  if (arguments.size() < 6) throw Error(Code::invalid, "only `heddle run` starts this command.");
  Task task{{parse_millicores(arguments[0]), parse_bytes(arguments[1])},
            arguments[4],
            {arguments.begin() + 5, arguments.end()},
            arguments[3]};
  if (const auto gpus = to_number<std::int64_t>(arguments[2]); gpus > 0) task.size.named["gpu"] = *gpus;
  return task;
}

int run_master(Task task) { return ShellMaster(std::move(task)).run(); }

}  // namespace heddle::shell
