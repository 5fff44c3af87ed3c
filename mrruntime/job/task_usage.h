// What a task can tell of its own use of its container's limits.
#pragma once

#include <cstdint>

#include "wire/mapreduce_types.h"

namespace heddle::mr {

class TaskUsage {
 public:
  /// Call it now and then while the task runs.
  void measure();
  /// Fills in the peak, and adds a limit that was hit to a failure's message. If the kernel has killed one of the
  /// task's processes for memory, it ends this one too: the container's exit tells that better.
  void conclude(wire::TaskResult& result) const;

 private:
  std::int64_t peak_ = 0;
};

}  // namespace heddle::mr
