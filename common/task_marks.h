// A container that runs task after task says where each one's output begins, so that its logs can be read by task.
#pragma once

#include <string_view>

namespace heddle {

/// What this process writes to its stdout and stderr from now on is this task's.
inline void begin_task_output(std::string_view /*task*/) {}
/// Ends that. A task that never gets here shares its container's fate.
inline void end_task_output(bool /*failed*/) {}

}  // namespace heddle
