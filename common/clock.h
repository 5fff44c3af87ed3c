#pragma once

#include <chrono>
#include <cstdint>

namespace heddle {

/// Deadlines and liveness use the steady clock alone, so a jump of the wall clock expires nothing.
using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;
using namespace std::chrono_literals;

inline std::int64_t to_millis(Duration duration) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
}

/// Milliseconds since 1970: for ids and for display.
inline std::int64_t wall_millis() { return to_millis(std::chrono::system_clock::now().time_since_epoch()); }

}  // namespace heddle
