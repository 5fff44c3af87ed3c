#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/submit_options.h"

namespace heddle::client {

/// `heddle mr` and `heddle streaming`, with their options as the command line gives them.
struct MapReduceCommand {
  SubmitOptions submit;
  std::string program;  ///< A built-in job's name, or a path.
  std::vector<std::string> inputs;
  std::string output;
  std::map<std::string, std::string> properties;
  std::map<std::string, std::string> options;
  std::map<std::string, std::string> script_environment;
  std::vector<std::string> files;
  std::vector<std::string> archives;
  std::vector<std::string> notes;
  std::optional<std::int64_t> memory;
  bool overwrite = false;
  bool dry_run = false;
  std::string replay;
  /// The whole command line, for the command that replays a failed task.
  std::vector<std::string> typed;
};

/// Returns the exit code, or throws.
int run_mapreduce(MapReduceCommand command);

}  // namespace heddle::client
