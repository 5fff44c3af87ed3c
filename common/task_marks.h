// A container that runs task after task says where each one's output begins, so that its logs can be read by task.
//
// A mark is one write to each of stdout and stderr: the lead byte, the container's nonce, a kind, a name and a line
// feed. The shepherd takes it out again. Outside a container these functions do nothing.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace heddle {

/// What this process and its children write to stdout and stderr from now on is this task's. A task that is still open
/// has succeeded, which saves its end_task_output() when another follows at once.
void begin_task_output(std::string_view task);
/// Ends that. A task that never gets here shares its container's fate.
void end_task_output(bool failed);
/// Ends a task that was given up through no fault of its own.
void abandon_task_output();

/// In a launch spec, names whatever the container writes outside marks.
inline constexpr const char* task_name_variable = "HEDDLE_TASK_NAME";

namespace task_marks {

inline constexpr const char* nonce_variable = "HEDDLE_LOG_MARK";
constexpr char lead = '\xf5';  ///< Never in UTF-8.
constexpr std::size_t max_name = 200;
enum class Kind : char { begin = '+', succeeded = '0', failed = '1', stopped = '-' };

/// At most max_name bytes, and no control characters.
std::string clean_name(std::string_view name);
std::string encode(std::string_view nonce, Kind kind, std::string_view name = "");

}  // namespace task_marks
}  // namespace heddle
