#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "client/applications.h"
#include "client/cli.h"
#include "client/cluster_directory.h"
#include "client/display.h"
#include "client/exit_codes.h"
#include "common/machine.h"
#include "common/process.h"
#include "common/text.h"
#include "common/units.h"

namespace heddle::client {
namespace {

struct ClusterCommand {
  std::string directory;
  std::optional<int> nodes;
  std::optional<std::int64_t> millicores;
  std::optional<std::int64_t> memory;
  std::string config;
  bool json = false;
};

const std::string resourcemanager = rpc::resourcemanager_name;

constexpr Duration start_deadline = 30s;
constexpr Duration stop_deadline = 30s;

/// A daemon that is starting. Its pipe closes once it listens.
class Starting {
 public:
  Starting(EventLoop& loop, const ClusterDirectory& directory, const std::string& daemon)
      : daemon_(daemon), log_(directory.log_of(daemon)), ready_(make_pipe()), child_(loop, command(directory)) {
    ready_.write.reset();
  }

  void wait_until_ready() {
    const auto said = read_all(ready_.read.get(), "a pipe");
    if (said == "\n") return child_.detach();
    throw Error(Code::io, "{} did not start: {}", daemon_,
                said.empty() ? fmt::format("it {}. See {}", child_.wait().str(), log_) : said);
  }

 private:
  Command command(const ClusterDirectory& directory) {
    auto command = own_command(daemon_ == resourcemanager ? "resourcemanager" : "nodemanager",
                               {"--dir", directory.path(), "--background"});
    if (daemon_ != resourcemanager) command.arguments.insert(command.arguments.end(), {"--name", daemon_});
    command.program = own_executable();
    command.environment = own_environment();
    command.directory = "/";
    crash_log_ = File(log_, O_WRONLY | O_CREAT | O_APPEND);
    command.descriptors = {-1, -1, crash_log_.fd(), ready_.write.get()};
    command.ties = Command::Ties::own_session;
    return command;
  }

  std::string daemon_;
  std::string log_;
  File crash_log_;
  Pipe ready_;
  Child child_;
};

/// An option beats the configuration, which beats what the node had before. Otherwise the nodes share the machine.
Resources size_for(const ClusterCommand& command, const Config& config, const std::optional<Resources>& before,
                   int nodes) {
  const auto machine = machine_resources();
  const auto usual = before.value_or(Resources{std::max<std::int64_t>(machine.millicores / 1000 / nodes, 1) * 1000,
                                               machine.memory / nodes / mib * mib});
  return {command.millicores.value_or(config.nodes.millicores.value_or(usual.millicores)),
          command.memory.value_or(config.nodes.memory.value_or(usual.memory))};
}

void stop(const ClusterDirectory& directory, const std::vector<std::string>& daemons) {
  std::vector<Fd> stopping;
  for (const auto& daemon : daemons) {
    const auto pid = directory.pid_of(daemon);
    Fd process(pid ? static_cast<int>(::syscall(SYS_pidfd_open, *pid, 0)) : -1);
    // If it still holds its lock, the id had not passed to another process.
    if (!process || directory.pid_of(daemon) != pid) continue;
    for (const int signal : {SIGTERM, SIGCONT}) ::syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
    stopping.push_back(std::move(process));
  }
  for (const auto& process : stopping) {
    pollfd ended{process.get(), POLLIN, 0};
    if (::poll(&ended, 1, static_cast<int>(to_millis(stop_deadline))) > 0) continue;
    ::syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0);
    ::poll(&ended, 1, static_cast<int>(to_millis(stop_deadline)));
  }
}

int cluster_up(const ClusterCommand& command) {
  const auto config_text = command.config.empty() ? "" : read_file(command.config);
  Config::parse(config_text, command.config);
  const ClusterDirectory directory(command.directory);
  const auto lock = directory.create();
  if (!command.config.empty()) {
    const bool differs = !path_exists(directory.config_file()) || read_file(directory.config_file()) != config_text;
    if (differs && directory.pid_of(resourcemanager)) {
      std::fputs("Note: daemons that are running keep their configuration until `heddle cluster down`.\n", stderr);
    }
    write_file(directory.config_file(), config_text, 0600, true);
  }
  const auto config = directory.config();

  EventLoop loop;
  directory.enrol(resourcemanager);
  if (!directory.pid_of(resourcemanager)) Starting(loop, directory, resourcemanager).wait_until_ready();
  const int count = command.nodes.value_or(std::max(static_cast<int>(directory.nodes().size()), 1));
  std::vector<std::string> nodes;
  std::vector<Starting> starting;
  for (int number = 1; number <= count; ++number) {
    const auto& node = nodes.emplace_back(ClusterDirectory::node_name(number));
    if (directory.pid_of(node)) continue;
    directory.enrol(node);
    directory.set_size(node, size_for(command, config, directory.size_of(node), count));
    starting.emplace_back(loop, directory, node);
  }
  for (auto& node : starting) node.wait_until_ready();

  Resources capacity;
  for (const auto& info : Cluster::in_directory(directory.path())->nodes(nodes, start_deadline)) {
    if (info.state != wire::NodeState::RUNNING) continue;
    capacity += rpc::from_wire(info.capacity);
    std::erase(nodes, info.node.name);
  }
  if (!nodes.empty())
    throw Error(Code::unavailable, "{} has not joined. See {}", nodes.front(), directory.log_of(nodes.front()));
  say("The cluster is up: {} with {} in all. To use it:\n  export HEDDLE_CLUSTER={}\n", format_count(count, "node"),
      capacity.str(), shell_quote(directory.path()));
  return exit_success;
}

int cluster_status(const ClusterCommand& command) {
  const auto directory = ClusterDirectory::open(command.directory);
  auto daemons = directory.nodes();
  daemons.insert(daemons.begin(), resourcemanager);
  json::array running;
  json::array down;
  std::vector<std::vector<std::string>> rows = {{"DAEMON", "STATE", "PID", "LOG"}};
  for (const auto& daemon : daemons) {
    const auto pid = directory.pid_of(daemon);
    rows.push_back({daemon, pid ? "up" : "down", pid ? std::to_string(*pid) : "-", directory.log_of(daemon)});
    if (!pid) {
      down.emplace_back(daemon);
      continue;
    }
    running.push_back(
        {{"role", daemon == resourcemanager ? "resourcemanager" : "nodemanager"}, {"name", daemon}, {"pid", *pid}});
  }
  command.json ? print_json({{"http", nullptr}, {"daemons", running}, {"down", down}}) : print(table(rows));
  return exit_success;
}

int cluster_down(const ClusterCommand& command) {
  const auto directory = ClusterDirectory::open(command.directory);
  const auto lock = directory.create();
  // The ResourceManager goes first, so that it blames no application for the loss of its nodes.
  std::size_t unfinished = 0;
  try {
    Cluster cluster(directory.local_address(), rpc::Client::Patience::never);
    wire::ListApplicationsRequest request;
    request.unfinished_only = true;
    unfinished = cluster.call(wire::client_protocol::list_applications, request, {1s}).response.applications.size();
  } catch (const Error& error) {
    if (!error.is_outage()) throw;
  }
  stop(directory, {resourcemanager});
  stop(directory, directory.nodes());
  remove_tree(directory.address_file());
  std::fputs("The cluster is down.\n", stderr);
  if (unfinished > 0) {
    say("It will take up {} when it is next up.\n",
        format_count(static_cast<std::int64_t>(unfinished), "unfinished application"));
  }
  return exit_success;
}

}  // namespace

void add_cluster_commands(Cli& cli) {
  auto& state = cli.root().keep<ClusterCommand>();
  const auto add = [&](Options parent, const char* name, const char* help, const char* example,
                       int (*action)(const ClusterCommand&)) {
    return parent
        .command(name, help, example,
                 [&cli, &state, action] {
                   if (state.directory.empty()) state.directory = cli.cluster();
                   if (state.directory.empty())
                     throw Error(Code::invalid, "name the cluster's folder with --dir DIR, or set HEDDLE_CLUSTER.");
                   return action(state);
                 })
        .text("--dir,--cluster", state.directory, "DIR", "The cluster's folder (default: $HEDDLE_CLUSTER)");
  };
  const auto group = cli.root().command("cluster", "Start, inspect and stop a cluster on this host");
  add(group, "up", "Start the daemons that are down, and return when all are ready",
      "heddle cluster up --dir ~/cluster --nodes 3", cluster_up)
      .parsed("--nodes", state.nodes, integer_in(1, 256), "N", "NodeManagers (default: 1, or as before)")
      .parsed("--cpus", state.millicores, parse_some_cores, "N",
              "Cores for each node (default: its share of this host)")
      .parsed("--memory", state.memory, parse_memory, "SIZE", "Memory for each node (default: likewise)")
      .text("--config", state.config, "FILE", "A YAML configuration, which is copied into the folder");
  add(group, "status", "Show which daemons are up", "heddle cluster status --dir ~/cluster", cluster_status)
      .flag("--json", state.json, "Print JSON");
  add(group, "down", "Stop the daemons and their containers", "heddle cluster down --dir ~/cluster", cluster_down);
}

}  // namespace heddle::client
