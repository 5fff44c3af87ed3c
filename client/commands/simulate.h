#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace heddle::client {

struct SimulateCommand {
  std::string trace;
  bool history = false;
  std::string cluster;
  std::vector<std::string> configs;
  std::optional<int> nodes;
  std::optional<std::int64_t> millicores;
  std::optional<std::int64_t> memory;
  int jobs = 1000;
  int load_percent = 80;
  int users = 20;
  int seed = 1;
  bool json = false;
  std::string html;
};
int simulate(const SimulateCommand& command);

}  // namespace heddle::client
