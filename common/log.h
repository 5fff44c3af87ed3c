// A daemon's log. Silent until start() is called, so an embedded cluster prints nothing.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace heddle::log {

enum class Level : std::uint8_t { info, warning };

/// Writes to `file`, rotated by size, or to stderr if it is empty. Call it before other threads start.
void start(const std::string& name, const std::string& file);
bool enabled();
void write(Level level, std::string_view message);

template <class... Args>
void info(fmt::format_string<Args...> message, Args&&... args) {
  if (enabled()) write(Level::info, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> message, Args&&... args) {
  if (enabled()) write(Level::warning, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace heddle::log
