// Holds a process tree to its cores without a cgroup, by stopping it for as long as it has run ahead.
#pragma once

#include <vector>

#include "common/process_tree.h"

namespace heddle::nm {

class CpuThrottle {
 public:
  CpuThrottle(std::int64_t millicores, TimePoint now);

  /// `used` is all the CPU time so far. Returns how long the tree has to stay stopped.
  Duration account(Duration used, TimePoint now);
  /// The tree uses more than its cores, and has little credit left.
  bool runs_ahead() const { return credit_ < most_credit() / 2; }
  void pause(const std::vector<ProcessStatus>& processes);
  void resume();

 private:
  Duration earned_in(Duration time) const { return time / 1000 * millicores_; }
  Duration most_credit() const;

  std::int64_t millicores_;
  Duration credit_;
  Duration used_{};
  TimePoint accounted_;
  std::vector<ProcessStatus> paused_;
};

}  // namespace heddle::nm
