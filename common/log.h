// A daemon's log. Silent until start() is called, so an embedded cluster prints nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/error.h"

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

/// The end of background work that nobody waits for.
inline void warn_on_error(const std::optional<Error>& error) {
  if (error) warning("{}", error->what());
}

}  // namespace heddle::log
