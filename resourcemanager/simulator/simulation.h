// Replays a workload through the ResourceManager's own scheduler, in virtual time. Only nodes and masters are models.
#pragma once

#include <string>
#include <vector>

#include "common/policy.h"
#include "resourcemanager/scheduler/scheduler.h"
#include "resourcemanager/simulator/workload.h"

namespace heddle::simulator {

/// What happened in one queue, or in all. Times are in seconds.
struct Tally {
  std::string name;
  std::int64_t jobs = 0;
  std::int64_t tasks = 0;
  std::vector<double> waits;        ///< From a job's submission to its first task. Sorted.
  std::vector<double> turnarounds;  ///< From its submission to its end. Sorted.
  double core_seconds = 0;
  double lost_core_seconds = 0;  ///< Part of those, in tasks that were killed.
  /// Of the tasks that read input.
  std::int64_t on_node = 0;
  std::int64_t on_rack = 0;
  std::int64_t off_rack = 0;
  std::int64_t yields = 0;
  std::int64_t kills = 0;
  /// Over time: the fair share that it was due, and how much of that it had.
  double share_due = 0;
  double share_had = 0;
  /// At each of the outcome's `times`, as dominant shares of the cluster.
  std::vector<float> used;
  std::vector<float> share;
};

struct Outcome {
  std::string label;
  std::int64_t nodes = 0;
  Resources capacity;
  double seconds = 0;
  std::int64_t grants = 0;
  std::int64_t maps = 0;
  std::int64_t unfinished = 0;  ///< Jobs that were refused, or could never start.
  std::string first_refusal;
  Tally all;
  std::vector<Tally> queues;  ///< The leaves.
  std::vector<double> times;
};

/// Gives a queue to each job that has none: by the mappings, or else by dealing the users out over the leaves.
void assign_queues(Workload& workload, const Policy& policy);
/// A job whose queue the policy lacks goes where a submission that names none would.
Outcome simulate(const Workload& workload, const Policy& policy, const std::vector<scheduler::NodeSpec>& nodes,
                 std::uint64_t seed);

}  // namespace heddle::simulator
