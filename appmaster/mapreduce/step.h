// The tasks of one run of one stage, and the list of map outputs that its reducers follow.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/clock.h"
#include "mrruntime/job/counters.h"
#include "wire/mapreduce_types.h"

namespace heddle::mr {

enum class Kind : std::uint8_t { map, reduce };

inline Kind kind_of(const wire::TaskName& name) { return name.is_map ? Kind::map : Kind::reduce; }

struct TaskState {
  int attempts = 0;
  int failures = 0;
  int losses = 0;
  int memory_kills = 0;
  /// Of the attempt that counts, without its counters and notes.
  std::optional<wire::TaskResult> result;
  /// What that attempt added to the step's counters: a varint for each counter's number, and one for its amount.
  std::string counted;
  Duration took{};
  /// Of a map's last output, which reducers may have read.
  std::optional<std::int64_t> digest;
};

struct Tasks {
  std::vector<TaskState> all;
  std::set<int> pending;
  int done = 0;
  int left_out = 0;

  int size() const { return static_cast<int>(all.size()); }
  bool complete() const { return done == size(); }
};

class Step {
 public:
  Step(int number, int stage, std::vector<wire::InputSplit> splits, int reducers, TimePoint now);
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;

  Tasks& tasks(Kind kind) { return kind == Kind::map ? maps : reduces; }
  const Tasks& tasks(Kind kind) const { return kind == Kind::map ? maps : reduces; }
  TaskState& task(const wire::TaskName& name) { return tasks(kind_of(name)).all.at(name.index); }

  /// Replaces what an earlier attempt left. A master holds this for every task, so it is kept small.
  void set_result(TaskState& task, const wire::TaskResult& result);
  void clear_result(TaskState& task);

  void make_pending(Kind kind, int index);
  /// Prefers a map whose input is on `host`.
  int take_pending(Kind kind, const std::string& host);
  /// How many waiting maps have their input on each host. A host that has none any more is there with 0.
  std::map<std::string, int> pending_by_host() const;

  /// With no `node`, the map is left out.
  void announce(int map, const wire::NodeAddress* node, const std::string& file, std::int64_t index_offset);
  /// Returns the map, unless the output was withdrawn before.
  std::optional<int> withdraw(int position);
  std::vector<int> positions_on(const std::string& node) const;
  /// The nodes that hold an output which has not been withdrawn.
  std::set<std::string> nodes_with_output() const;
  int announced() const { return static_cast<int>(outputs_.maps.size()); }
  wire::MapOutputs outputs_after(int known_outputs, int known_files) const;

  int number;
  int stage;
  std::vector<wire::InputSplit> splits;
  Tasks maps;
  Tasks reduces;
  TimePoint started;
  CounterSet counters;  ///< Of all the results.

 private:
  std::vector<std::int64_t*> totals_;  ///< In `counters`, by number.
  std::map<const std::int64_t*, std::size_t> counter_numbers_;
  std::size_t printed_ = 0;
  std::map<std::string, std::set<int>> pending_on_;
  std::map<std::string, int> outputs_on_;
  wire::MapOutputs outputs_;
  std::map<std::string, int> file_numbers_;  ///< A file is named after its container, so no two nodes share a name.
};

}  // namespace heddle::mr
