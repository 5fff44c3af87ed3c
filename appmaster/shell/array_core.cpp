#include "appmaster/shell/array_core.h"

#include <algorithm>

#include "appmaster/shell/causes.h"

namespace heddle::shell {
namespace {

using Reason = wire::ExitReason;

constexpr int max_failed_starts = 3;
constexpr std::int64_t max_asked = 100'000;
/// Keeps an entry within what a Thrift message may list.
constexpr std::size_t max_entry_tasks = 20'000;

/// Whether what ran in the container ended it, and not the cluster.
bool is_own_fault(const wire::ContainerExit& exit) {
  return exit.reason == Reason::EXITED || exit.reason == Reason::SIGNALED || exit.reason == Reason::OUT_OF_MEMORY;
}

}  // namespace

ArrayCore::ArrayCore(const std::vector<bool>& selected, Limits limits)
    : limits_(limits), outcomes_(selected.size(), outcome::unselected), failures_(selected.size()) {
  for (std::size_t task = 0; task < selected.size(); ++task) {
    if (selected[task]) outcomes_[task] = outcome::unsettled;
  }
  waiting_ = counts_.selected = std::ranges::count(outcomes_, outcome::unsettled);
}

void ArrayCore::replay(const wire::SettledTasks& entry) {
  Position task = 0;
  for (std::size_t i = 0; i + 2 < entry.runs.size(); i += 3) {
    task += entry.runs[i];
    for (const auto end = task + entry.runs[i + 1]; task < end; ++task) {
      if (outcomes_.at(task) != outcome::unsettled) continue;
      settle(task, static_cast<Outcome>(entry.runs[i + 2]));
      --waiting_;
    }
  }
  for (const auto& [ending, example] : entry.examples) examples_[static_cast<Outcome>(ending)] = example;
}

std::optional<wire::SettledTasks> ArrayCore::take_settled() {
  if (unjournalled_.empty()) return std::nullopt;
  std::ranges::sort(unjournalled_);
  const auto taken = std::span(unjournalled_).last(std::min(unjournalled_.size(), max_entry_tasks));
  wire::SettledTasks entry;
  auto& runs = entry.runs;
  Position end = 0;
  for (const auto task : taken) {
    if (runs.empty() || task != end || outcomes_[task] != runs.back()) {
      runs.insert(runs.end(), {task - end, 0, outcomes_[task]});
    }
    ++runs[runs.size() - 2];
    end = task + 1;
  }
  unjournalled_.resize(unjournalled_.size() - taken.size());
  entry.examples = std::exchange(unjournalled_examples_, {});
  return entry;
}

int ArrayCore::wanted() const {
  if (halted_ || failed_starts_ >= max_failed_starts) return 0;
  const auto room = limits_.parallel > 0 ? limits_.parallel - std::ssize(workers_) : max_asked;
  return static_cast<int>(std::max<std::int64_t>(std::min({waiting_ - starting_, room, max_asked}), 0));
}

bool ArrayCore::on_granted(const std::string& container, const std::string& node) {
  if (wanted() == 0) return false;
  workers_[container].node = node;
  ++starting_;
  return true;
}

ArrayCore::Batch ArrayCore::on_report(const std::string& container, const wire::BatchReport& report) {
  const auto found = workers_.find(container);
  if (found == workers_.end()) return {};
  auto& worker = found->second;
  if (report.batch != worker.batch) return report.running ? Batch() : Batch{worker.batch, worker.tasks};
  if (worker.batch == 0) {
    --starting_;
    failed_starts_ = 0;
  }
  apply(worker, report);
  give_back(worker, report.outcomes.size() + (report.running ? 1 : 0));
  if (report.running) return {};
  if (!report.not_runnable.empty()) halt(report.not_runnable);

  ++worker.batch;
  worker.ended = 0;
  worker.tasks.resize(halted_ || worker.leaving ? 0 : next_size(report));
  for (auto& task : worker.tasks) task = take_waiting();
  assigned_ += std::ssize(worker.tasks);
  return {worker.batch, worker.tasks};
}

void ArrayCore::apply(Worker& worker, const wire::BatchReport& report) {
  while (worker.ended < report.outcomes.size() && worker.holds_tasks()) {
    const auto detail = report.details.find(static_cast<std::int32_t>(worker.ended));
    const auto ending = std::clamp<std::int32_t>(report.outcomes[worker.ended], 0, outcome::not_runnable);
    end_next(worker, static_cast<Outcome>(ending),
             detail != report.details.end() ? detail->second : wire::FailureDetail());
  }
}

void ArrayCore::end_next(Worker& worker, Outcome ending, const wire::FailureDetail& detail) {
  const auto task = worker.tasks[worker.ended++];
  --assigned_;
  if (ending != outcome::succeeded && ending != outcome::not_runnable && failures_[task] < limits_.retries) {
    ++failures_[task];
    ++counts_.retried;
    again_.push_back(task);
    ++waiting_;
    return;
  }
  settle(task, ending);
  unjournalled_.push_back(task);
  if (ending == outcome::succeeded) return;
  const auto says_much = [](const auto& some) { return !some.message.empty() || !some.stderr_tail.empty(); };
  const auto [known, is_new] = examples_.try_emplace(ending);
  if (!is_new && (says_much(known->second.detail) || !says_much(detail))) return;
  known->second.position = task;
  known->second.node = worker.node;
  known->second.detail = detail;
  unjournalled_examples_[ending] = known->second;
}

void ArrayCore::settle(Position task, Outcome ending) {
  outcomes_[task] = ending;
  ++(ending == outcome::succeeded ? counts_.succeeded : counts_.failed);
}

void ArrayCore::give_back(Worker& worker, std::size_t kept) {
  while (worker.tasks.size() > std::max(kept, worker.ended)) {
    again_.push_front(worker.tasks.back());
    worker.tasks.pop_back();
    --assigned_;
    ++waiting_;
  }
}

/// Batches start at one task and grow while tasks are short. They shrink towards the end, so all finish together.
std::size_t ArrayCore::next_size(const wire::BatchReport& last) const {
  const auto done = std::ssize(last.outcomes);
  const auto in_time = done * (batch_time / 1us) / std::max<std::int64_t>(last.micros, 1);
  const auto share = waiting_ / (2 * std::ssize(workers_));
  const auto size = std::min<std::int64_t>({in_time, 8 * done, share, limits_.batch_size});
  return std::min(std::max<std::int64_t>(size, 1), waiting_);
}

ArrayCore::Position ArrayCore::take_waiting() {
  --waiting_;
  if (again_.empty()) {
    while (outcomes_.at(cursor_) != outcome::unsettled) ++cursor_;
    return cursor_++;
  }
  const auto task = again_.front();
  again_.pop_front();
  return task;
}

void ArrayCore::on_yield(const std::string& container) {
  if (const auto found = workers_.find(container); found != workers_.end()) found->second.leaving = true;
}

void ArrayCore::on_exit(const wire::ContainerExit& exit, const std::optional<wire::BatchReport>& ledger) {
  auto entry = workers_.extract(exit.container_id);
  if (!entry) return;
  auto& worker = entry.mapped();
  counts_.peak_memory = std::max(counts_.peak_memory, exit.peak_memory_bytes);
  if (worker.batch == 0) {
    --starting_;
    return count_failed_start(exit);
  }
  failed_starts_ = 0;
  const bool is_current = ledger && ledger->batch == worker.batch;
  if (is_current) apply(worker, *ledger);
  // A worker starts its ledger before its first task. With no ledger to read, only a last task can be blamed.
  const bool knows_which = ledger ? is_current : worker.ended + 1 == worker.tasks.size();
  if (is_own_fault(exit) && worker.holds_tasks() && knows_which) charge(worker, exit);
  give_back(worker, 0);
}

void ArrayCore::charge(Worker& worker, const wire::ContainerExit& exit) {
  wire::FailureDetail detail;
  if (exit.reason == Reason::OUT_OF_MEMORY) {
    detail.message = exit.message;
    return end_next(worker, outcome::out_of_memory, detail);
  }
  const auto status = exit.reason == Reason::SIGNALED ? ExitStatus{.signal = exit.code} : ExitStatus{.code = exit.code};
  if (status.success()) return;
  if (exit.message != status.str()) detail.message = exit.message;
  detail.stderr_tail = exit.stderr_tail;
  end_next(worker, outcome::of(status), detail);
}

/// While some containers work, those that cannot start only end the asking for more.
void ArrayCore::count_failed_start(const wire::ContainerExit& exit) {
  const bool hopeless = exit.reason == Reason::NOT_RUNNABLE;
  if (is_own_fault(exit) || exit.reason == Reason::LAUNCH_FAILED) ++failed_starts_;
  if (waiting_ == 0 || !(hopeless || (failed_starts_ >= max_failed_starts && workers_.empty()))) return;
  halt("a container " + (exit.reason == Reason::OUT_OF_MEMORY ? memory_cause(exit.message) : exit.message));
}

void ArrayCore::halt(const std::string& reason) {
  if (!halted_) halted_ = reason;
}

bool ArrayCore::holds_tasks(const std::string& container) const {
  const auto found = workers_.find(container);
  return found != workers_.end() && found->second.holds_tasks();
}

std::vector<std::string> ArrayCore::containers() const {
  std::vector<std::string> ids;
  ids.reserve(workers_.size());
  for (const auto& [id, worker] : workers_) ids.push_back(id);
  return ids;
}

std::int64_t ArrayCore::running() const {
  return std::ranges::count_if(workers_, [](const auto& entry) { return entry.second.holds_tasks(); });
}

}  // namespace heddle::shell
