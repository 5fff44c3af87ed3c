// A MapReduce job's decisions: which containers to ask for, which task each runs, what a failure costs, and when the
// job is done. No socket, clock or file: events come in, and a Driver is told what to do.
//
// Stages run one at a time. Each run of a stage is a step, so a loop's rounds are steps of their own.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "appmaster/mapreduce/job_report.h"
#include "appmaster/mapreduce/step.h"
#include "common/ids.h"
#include "mrruntime/job/commit.h"
#include "mrruntime/job/properties.h"

namespace heddle::mr {

class Driver {
 public:
  virtual ~Driver() = default;

  /// How many more containers are wanted, in all and on each host.
  virtual void ask(Kind kind, int count, const std::map<std::string, int>& hosts) = 0;
  virtual void release(const std::string& container) = 0;
  /// Some reducer's map_outputs() may have an answer now.
  virtual void outputs_changed() = 0;
  /// Files that no stage will read again.
  virtual void discard(std::vector<std::string> files) = 0;
  /// One of these two comes last. `files` are as WorkFolder::publish takes them.
  virtual void succeed(std::vector<std::string> files) = 0;
  virtual void fail(const std::string& message) = 0;
};

class JobCore {
 public:
  JobCore(const wire::JobDescription& job, ApplicationId id, int master_attempt, Driver& driver);

  void start(TimePoint now);
  /// Returns whether to launch it; if not, release it.
  bool on_granted(const std::string& container, Kind kind, const wire::NodeAddress& node);
  void on_exit(const wire::ContainerExit& exit, TimePoint now);
  void on_node_lost(const std::string& node);
  void on_yield(const std::string& container);
  /// How many tasks the application could run at once.
  void set_slots(int slots) { slots_ = slots; }

  wire::NextTask next_task(const std::string& container, const wire::NextTaskRequest& request, TimePoint now);
  void on_progress(const std::string& container, const wire::TaskProgress& progress);
  void on_bad_outputs(const std::string& container, const std::string& attempt,
                      const std::vector<wire::BadOutput>& bad);
  /// Absent while the reducer has to wait.
  std::optional<wire::MapOutputs> map_outputs(const std::string& container, const wire::MapOutputsRequest& request);

  /// The nodes whose map output the current step still needs.
  std::set<std::string> nodes_with_output() const;

  /// No task starts from now on.
  void stop() { ended_ = true; }
  wire::Report report() const;

 private:
  struct Worker {
    Kind kind;
    wire::NodeAddress node;
    bool called = false;
    bool leaving = false;
    bool has_succeeded = false;
    /// What it runs. An attempt of an earlier step, or of a task that was started again, no longer counts.
    std::optional<wire::TaskAssignment> task;
    bool counts = false;
    bool gathering = false;  ///< A reducer that waits for maps.
    bool must_abandon = false;
    TimePoint started;
    double progress = 0;
    std::string status;

    bool runs(const std::string& attempt) const { return counts && task->attempt_id == attempt; }
  };

  void begin_step(int stage, TimePoint now);
  std::vector<wire::InputSplit> splits_of(const wire::StagePlan& stage) const;
  void end_step(TimePoint now);
  void collect_outputs();
  void succeed();

  std::optional<Kind> work_for(const Worker& worker) const;
  void assign(Worker& worker, Kind kind, TimePoint now);
  void settle(Worker& worker, const wire::TaskResult& result, TimePoint now);
  void succeeded(const wire::TaskName& name, const Worker& worker, const wire::TaskResult& result, TimePoint now);
  wire::TaskOutcome::type outcome_of(const wire::ContainerExit& exit, const Worker& worker);
  void failed(const wire::TaskName& name, const std::string& node, const wire::TaskResult& result);
  void lose_output(int position, const std::string& reason, bool counts);
  void restart_reducers();
  void fail(const std::string& message);

  int reducers_allowed() const;
  int containers_wanted(Kind kind) const;
  void retire(Worker& worker);
  void reconcile();

  const wire::JobDescription& job_;
  ApplicationId id_;
  int master_attempt_;
  Driver& driver_;
  Tuning tuning_;
  WorkFolder work_folder_;
  int slots_;
  bool ended_ = false;

  std::optional<Step> step_;
  int steps_ = 0;
  int loop_round_ = 0;
  /// By stage: what its latest step left for later stages.
  std::map<int, std::vector<wire::InputSplit>> stage_outputs_;
  wire::Counters previous_counters_;
  std::vector<std::string> files_;

  struct Headcount {
    int all = 0;       ///< Not counting those that are leaving.
    int starting = 0;  ///< Of those, the ones that have not called yet.
  };
  Headcount& headcount(Kind kind) { return kind == Kind::map ? map_workers_ : reduce_workers_; }
  std::map<std::string, Worker> workers_;
  Headcount map_workers_;
  Headcount reduce_workers_;
  int barren_containers_ = 0;  ///< In a row, that ended before they asked for a task.

  JobReport report_;
};

}  // namespace heddle::mr
