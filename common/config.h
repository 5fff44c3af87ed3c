// A cluster's configuration file; docs/configuration.md describes each key.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/clock.h"

namespace heddle {

struct Config {
  struct Nodes {
    std::optional<std::int64_t> millicores;  ///< Detected if absent.
    std::optional<std::int64_t> memory;      ///< Detected if absent.
    Duration timeout = 10s;                  ///< A node that is silent for this long is lost.
    Duration stop_grace = 2s;                ///< From SIGTERM to SIGKILL.
  } nodes;

  struct Applications {
    std::int64_t attempts = 3;      ///< Masters started for one application.
    std::int64_t history = 10'000;  ///< Finished applications kept.
  } applications;

  /// `file` names the text in errors. Throws Code::invalid with the line and the cause.
  static Config parse(const std::string& text, const std::string& file);
};

}  // namespace heddle
