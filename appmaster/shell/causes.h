// Words for the two limits that a user can raise, to follow "the command" or "3 tasks".
#pragma once

#include <string>

#include "common/error.h"
#include "common/units.h"

namespace heddle::shell {

inline std::string timeout_cause(std::int64_t millis) {
  return fmt::format("ran for longer than {}. Raise --timeout.", format_duration(std::chrono::milliseconds(millis)));
}

/// `message` is the node's, with the peak and the limit.
inline std::string memory_cause(std::string_view message) {
  return fmt::format("{}{} Raise --memory.", message, message.ends_with('.') ? "" : ".");
}

}  // namespace heddle::shell
