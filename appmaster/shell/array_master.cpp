#include <deque>

#include "appmaster/shell/array_report.h"
#include "appmaster/shell/ledger.h"
#include "appmaster/shell/plan.h"
#include "appmaster/shell/shell_master.h"
#include "common/units.h"
#include "heddle/master.h"
#include "wire/run.h"

namespace heddle::shell {
namespace {

using State = wire::ApplicationState;

/// How long a killed array waits for its containers, to learn exactly what they had finished.
constexpr Duration kill_patience = 3500ms;
/// The journal takes 16 MiB. Past this, a successor runs again what is finished later.
constexpr std::int64_t journal_budget = 15 * mib;
/// No task starts while an entry has been unstored for this long: a successor would run it again.
constexpr Duration longest_unstored = 250ms;

class ArrayMaster final : public sdk::Master {
 public:
  explicit ArrayMaster(wire::RunPlan plan)
      : plan_(std::move(plan)),
        tasks_(plan_.array, environment().files_directory),
        core_(unpack(std::exchange(plan_.array.selection, {}), tasks_.size()),
              {plan_.retries, plan_.array.parallel,
               static_cast<int>(std::min<std::int64_t>(mib / (tasks_.longest_line() + 1), max_batch_size))}),
        journal_timer_(loop()),
        report_timer_(loop()) {}

 private:
  struct Container {
    wire::NodeAddress node;
    std::unique_ptr<rpc::Client> shuffle;  ///< While its ledger is read.
  };

  void on_registered(const wire::MasterRegistration& registration) override {
    for (const auto& entry : registration.journal) {
      core_.replay(rpc::decode<wire::SettledTasks>(entry));
      count_entry(entry);
    }
    spec_ = launch_spec(
        plan_, {worker_command, std::to_string(plan_.timeout_millis), plan_.array.__isset.lines ? "lines" : "indexes"},
        registration.files, inherited_environment());
    changed();
  }

  void on_granted(const wire::Grant& grant) override {
    asked_ = std::max(asked_ - 1, 0);
    if (core_.on_granted(grant.container_id, grant.node.name)) {
      containers_[grant.container_id].node = grant.node;
      launch(grant, spec_);
    } else {
      release(grant.container_id);
    }
    changed();
  }

  void on_call(const std::string& container, const wire::MasterCall& call, const Answer& answer) override {
    if (warnings_.take(call, answer)) return report_changed(true);
    if (call.method != wire::run_protocol::next_batch.name) return Master::on_call(container, call, answer);
    const auto batch = core_.on_report(container, rpc::decode<wire::BatchReport>(call.body));
    wire::TaskBatch sent;
    sent.number = batch.number;
    for (const auto position : batch.tasks) {
      auto& task = sent.tasks.emplace_back();
      task.index = tasks_.index(position);
      task.line = tasks_.line(position);
      task.failures = core_.failures_of(position);
    }
    auto send = [answer, body = rpc::encode(sent)] { answer(body); };
    sent.tasks.empty() || !journal_lags() ? send() : void(held_.emplace(container, std::move(send)));
    changed();
  }

  bool journal_lags() const { return !unstored_.empty() && Clock::now() - unstored_.front() > longest_unstored; }

  void on_stored() {
    unstored_.pop_front();
    if (journal_lags() || released_) return;
    for (const auto& [container, send] : std::exchange(held_, {})) send();
  }

  void on_yield(const std::string& container) override { core_.on_yield(container); }

  void on_exit(const wire::ContainerExit& exit) override {
    held_.erase(exit.container_id);
    const auto ended = [this, exit](const std::optional<wire::BatchReport>& ledger) {
      core_.on_exit(exit, ledger);
      containers_.erase(exit.container_id);
      changed();
    };
    if (!core_.holds_tasks(exit.container_id) || exit.reason == wire::ExitReason::NODE_LOST) return ended({});
    auto& [node, shuffle] = containers_.at(exit.container_id);
    shuffle = std::make_unique<rpc::Client>(loop(), environment().shuffle_endpoint(node.name, node.shuffle_address),
                                            environment().token, rpc::Client::Patience::never);
    Ledger::read(*shuffle, exit.container_id, ended);
  }

  void on_kill() override {
    killed_ = true;
    core_.halt("");
    after(kill_patience, [this] { end(); });
    changed();
  }

  void changed() {
    if (ended_) return;
    // An ask that is a little too high costs only a grant that is given back.
    if (const int wanted = core_.wanted(); wanted > asked_ || wanted < asked_ - asked_ / 10) {
      ask(0, rpc::from_wire(plan_.size), asked_ = wanted, sdk::AskOptions{plan_.label});
    }
    if (core_.is_idle() && !core_.has_containers()) return end();
    if ((core_.is_idle() || killed_) && !std::exchange(released_, true)) {
      for (const auto& container : core_.containers()) release(container);
    }
    if (!journal_timer_.pending()) write_journal();
    if (!report_timer_.pending()) report_timer_.after(report_interval(), [this] { report_changed(true); });
  }

  /// Entries thin out as the journal fills, so that it lasts however long the array runs.
  void write_journal() {
    bool wrote = false;
    while (const auto settled = core_.take_settled()) {
      auto entry = rpc::encode(*settled);
      count_entry(entry);
      wrote = true;
      if (journal_size_ >= journal_budget) continue;
      unstored_.push_back(Clock::now());
      journal(std::move(entry), [this] { on_stored(); });
    }
    const auto pause = batch_time * (1 << std::min(journal_size_, journal_budget) / mib);
    if (wrote) journal_timer_.after(pause, [this] { write_journal(); });
  }

  void count_entry(const std::string& entry) { journal_size_ += std::ssize(entry) + 8; }

  /// A report takes a pass over every task.
  Duration report_interval() const { return 100ms + 1us * std::ssize(core_.outcomes()); }

  wire::Report report() const override { return array_report(plan_, tasks_, core_, warnings_, ended_); }

  void end() {
    if (std::exchange(ended_, true)) return;
    journal_timer_.cancel();
    const auto& counts = core_.counts();
    if (counts.succeeded == counts.selected) return finish(State::SUCCEEDED, "");
    if (killed_) return finish(State::KILLED, "");
    finish(State::FAILED, core_.halted().value_or(fmt::format("{} of {} failed.", format_count(counts.failed),
                                                              format_count(counts.selected, "task"))));
  }

  wire::RunPlan plan_;
  ArrayTasks tasks_;
  ArrayCore core_;
  wire::LaunchSpec spec_;
  std::map<std::string, Container> containers_;
  int asked_ = 0;
  std::int64_t journal_size_ = 0;
  std::deque<TimePoint> unstored_;                          ///< When each such entry was sent.
  std::multimap<std::string, std::function<void()>> held_;  ///< By container, answers that wait for the journal.
  Warnings warnings_;
  Timer journal_timer_;
  Timer report_timer_;
  bool killed_ = false;
  bool released_ = false;
  bool ended_ = false;
};

}  // namespace

int run_array_master(wire::RunPlan plan) { return ArrayMaster(std::move(plan)).run(); }

}  // namespace heddle::shell
