// A cluster's configuration file; docs/configuration.md describes each key.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/policy.h"

namespace heddle {

/// What a node offers besides cores and memory.
struct NodeTraits {
  std::string rack = "/default-rack";
  std::vector<std::string> labels;
  std::map<std::string, std::int64_t> resources;
  std::map<std::string, std::vector<std::string>> devices;  ///< The ids of those resources that have them.
};

struct Config {
  struct Nodes {
    std::optional<std::int64_t> millicores;  ///< Detected if absent.
    std::optional<std::int64_t> memory;      ///< Detected if absent.
    Duration timeout = 10s;                  ///< A node that is silent for this long is lost.
    Duration stop_grace = 2s;                ///< From SIGTERM to SIGKILL.
    NodeTraits traits;
    std::map<std::string, NodeTraits> by_name;

    const NodeTraits& traits_of(const std::string& node) const {
      return by_name.contains(node) ? by_name.at(node) : traits;
    }
  } nodes;

  struct Applications {
    std::int64_t attempts = 3;      ///< Masters started for one application.
    std::int64_t history = 10'000;  ///< Finished applications kept.
  } applications;

  Policy policy;
  std::string text;  ///< What all this was read from.

  /// `file` names the text in errors. Throws Code::invalid with the line and the cause.
  static Config parse(const std::string& text, const std::string& file);
};

}  // namespace heddle
