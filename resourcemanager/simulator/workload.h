// The jobs that the simulator replays. docs/simulator.md states the rules that fill in what a source does not say.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/resources.h"
#include "wire/client_types.h"

namespace heddle::simulator {

/// What every simulated job's master takes, as the built-in ones do.
constexpr std::int64_t master_memory = std::int64_t{32} << 20;

/// Tasks that may all run at once. A job's phases run in turn.
struct Phase {
  std::int64_t tasks = 0;
  Duration task_time{};
  bool reads_input = false;  ///< Each task's block has replicas on three nodes.
};

struct Job {
  Duration submitted{};
  std::string user;
  std::string queue;  ///< Empty if the source has no queues.
  std::int32_t priority = 0;
  Resources task_size;  ///< With no memory, a core's share of it.
  std::vector<Phase> phases;
  std::uint64_t input = 0;  ///< Jobs with the same input have their blocks in the same places.
  /// As MapReduce: a container runs task after task, each of a slightly different length, and yields between them.
  bool reuses_containers = true;
  bool follows_mappings = false;  ///< Its queue was made up, so each configuration's mappings overrule it.
};

/// In order of submission.
using Workload = std::vector<Job>;

/// The same on every platform, which the standard library's distributions are not.
inline std::uint64_t mix(std::uint64_t first, std::uint64_t second) {
  std::uint64_t bits = first * 0x9e3779b97f4a7c15 + second + 0x632be59bd9b4e019;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}
/// From 0 to just under 1.
inline double fraction_of(std::uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

/// `file` names the text in errors.
Workload read_swim_trace(std::string_view text, const std::string& file, int users, std::uint64_t seed);
/// Jobs that keep `cores` busy for the fraction `load` of the time, on average.
Workload synthetic_workload(int jobs, double load, double cores, int users, std::uint64_t seed);
/// Those of the applications that have ended, and that ran any container.
Workload workload_of_history(std::vector<wire::ApplicationInfo> applications);

}  // namespace heddle::simulator
