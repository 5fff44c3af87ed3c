// Decides which container runs which of an array's tasks, and what each ending means. It does no I/O and has no clock.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "appmaster/shell/outcome.h"
#include "common/clock.h"
#include "wire/run_types.h"

namespace heddle::shell {

/// A batch is sized to take this long. A worker gives back what it has not started after twice that.
constexpr Duration batch_time = 25ms;
constexpr int max_batch_size = 500;

class ArrayCore {
 public:
  using Position = std::int32_t;

  struct Limits {
    int retries = 0;
    int parallel = 0;  ///< 0 for none.
    int batch_size = max_batch_size;
  };

  struct Batch {
    std::int64_t number = 0;
    std::span<const Position> tasks;
  };

  struct Counts {
    std::int64_t selected = 0;
    std::int64_t succeeded = 0;
    std::int64_t failed = 0;
    std::int64_t retried = 0;
    std::int64_t peak_memory = 0;
  };

  ArrayCore(const std::vector<bool>& selected, Limits limits);

  /// Takes what an earlier master journalled, before any other event.
  void replay(const wire::SettledTasks& entry);
  /// What has been settled since the last call, for the journal.
  std::optional<wire::SettledTasks> take_settled();

  /// How many more containers it could use.
  int wanted() const;
  /// Returns whether to launch it. One that is not launched needs no further event.
  bool on_granted(const std::string& container, const std::string& node);
  /// An empty batch tells the container to exit, unless the report says that it is running a task.
  Batch on_report(const std::string& container, const wire::BatchReport& report);
  void on_yield(const std::string& container);
  /// `ledger` is the last report that the container left on its node, if that could be read.
  void on_exit(const wire::ContainerExit& exit, const std::optional<wire::BatchReport>& ledger);
  /// Hands out no more tasks.
  void halt(const std::string& reason);

  bool holds_tasks(const std::string& container) const;
  /// No task runs, and none will.
  bool is_idle() const { return assigned_ == 0 && (waiting_ == 0 || halted_); }
  std::vector<std::string> containers() const;
  bool has_containers() const { return !workers_.empty(); }
  std::int64_t running() const;

  const Counts& counts() const { return counts_; }
  const std::vector<Outcome>& outcomes() const { return outcomes_; }
  int failures_of(Position task) const { return failures_[task]; }
  const std::map<Outcome, wire::FailureExample>& examples() const { return examples_; }
  const std::optional<std::string>& halted() const { return halted_; }

 private:
  struct Worker {
    std::string node;
    std::int64_t batch = 0;  ///< 0 until it calls.
    std::vector<Position> tasks;
    std::size_t ended = 0;  ///< How many of them.
    bool leaving = false;

    bool holds_tasks() const { return ended < tasks.size(); }
  };

  void apply(Worker& worker, const wire::BatchReport& report);
  void end_next(Worker& worker, Outcome ending, const wire::FailureDetail& detail);
  void settle(Position task, Outcome ending);
  void give_back(Worker& worker, std::size_t kept);
  std::size_t next_size(const wire::BatchReport& last) const;
  Position take_waiting();
  void charge(Worker& worker, const wire::ContainerExit& exit);
  void count_failed_start(const wire::ContainerExit& exit);

  Limits limits_;
  Counts counts_;
  std::vector<Outcome> outcomes_;
  std::vector<std::uint8_t> failures_;
  std::map<Outcome, wire::FailureExample> examples_;

  // Tasks wait in `again_`, or unsettled from `cursor_` on.
  std::deque<Position> again_;
  Position cursor_ = 0;
  std::int64_t waiting_ = 0;
  std::int64_t assigned_ = 0;

  std::map<std::string, Worker> workers_;
  int starting_ = 0;
  int failed_starts_ = 0;  ///< In a row.
  std::optional<std::string> halted_;

  std::vector<Position> unjournalled_;
  std::map<std::int32_t, wire::FailureExample> unjournalled_examples_;
};

}  // namespace heddle::shell
