// The commands, with their options as the command line gives them. Each returns the exit code, or throws.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/submit_options.h"

namespace heddle::client {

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
int run_mapreduce(MapReduceCommand command);

struct RunCommand {
  SubmitOptions submit;
  std::int64_t millicores = 1000;
  std::optional<std::int64_t> memory;
  int gpus = 0;
  std::string label;
  std::vector<std::string> files;
  std::vector<std::string> command;
};
int run_command(const RunCommand& command);

struct QueryCommand {
  std::string cluster;
  std::string id = "last";
  bool json = false;
  bool running = false;
  bool quiet = false;
  int limit = 0;
};
int list_applications(const QueryCommand& command);
int show_application(const QueryCommand& command);
int wait_for_application(const QueryCommand& command);
int show_logs(const QueryCommand& command);
int kill_application(const QueryCommand& command);
int list_nodes(const QueryCommand& command);

struct ClusterCommand {
  std::string directory;
  std::optional<int> nodes;
  std::optional<std::int64_t> millicores;
  std::optional<std::int64_t> memory;
  std::string config;
  bool json = false;
};
int cluster_up(const ClusterCommand& command);
int cluster_status(const ClusterCommand& command);
int cluster_down(const ClusterCommand& command);

struct DaemonCommand {
  std::string directory;
  std::string name;
  /// Log to the daemon's folder, and close descriptor 3 once listening, after writing why not if it cannot.
  bool background = false;
};
int run_resourcemanager(const DaemonCommand& command);
int run_nodemanager(const DaemonCommand& command);

}  // namespace heddle::client
