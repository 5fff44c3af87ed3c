#include <csignal>

#include "client/cli.h"
#include "client/cluster_directory.h"
#include "client/exit_codes.h"
#include "common/log.h"
#include "common/machine.h"
#include "common/text.h"
#include "nodemanager/node_manager.h"
#include "resourcemanager/resource_manager.h"

namespace heddle::client {
namespace {

struct DaemonCommand {
  std::string directory;
  std::string name;
  /// Log to the daemon's folder, and close descriptor 3 once listening, after writing why not if it cannot.
  bool background = false;
};

constexpr int ready_fd = 3;
const std::string loopback = "127.0.0.1";

/// What the two daemons share: the claim on their folder, their log, and telling `cluster up` how the start went.
template <class Serve>
int run_daemon(const DaemonCommand& command, const std::string& name, Serve serve) {
  Fd ready(command.background ? ready_fd : -1);
  try {
    const auto directory = ClusterDirectory::open(command.directory);
    if (!path_exists(directory.folder_of(name))) {
      throw Error(Code::not_found, "{} has no daemon named {}. `heddle cluster up --nodes N` makes them.",
                  directory.path(), name);
    }
    const auto claim = directory.claim(name);
    log::start(name, command.background ? directory.log_of(name) : "");
    raise_descriptor_limit();
    EventLoop loop;
    serve(directory, loop, [&] {
      if (ready) write_all(ready.get(), "\n", "a pipe");
      ready.reset();
    });
    log::info("stopped");
    return exit_success;
  } catch (const std::exception& exception) {
    if (ready) write_all(ready.get(), exception.what(), "a pipe");
    throw;
  }
}

int run_resourcemanager(const DaemonCommand& command) {
  const std::string name = rpc::resourcemanager_name;
  return run_daemon(command, name, [&](const ClusterDirectory& directory, EventLoop& loop, auto say_ready) {
    // After a crash it takes its old port, where the nodes are still calling.
    const auto address = path_exists(directory.address_file()) ? read_file(directory.address_file()) : loopback + ":0";
    rm::Options options{directory.config(), directory.folder_of(name), directory.socket(), true, directory.secret()};
    options.tcp = {address, directory.keys_of(name), directory.authority_file()};
    const rm::ResourceManager resourcemanager(loop, std::move(options));
    write_file(directory.address_file(), resourcemanager.tcp_address());
    const SignalWatch signals(loop, {SIGTERM, SIGINT}, [&](int) { loop.stop(); });
    log::info("listening on {}", resourcemanager.tcp_address());
    say_ready();
    loop.run();
  });
}

int run_nodemanager(const DaemonCommand& command) {
  const auto& name = command.name;
  return run_daemon(command, name, [&](const ClusterDirectory& directory, EventLoop& loop, auto say_ready) {
    const auto folder = directory.folder_of(name);
    nm::Options options{name, directory.size_of(name).value_or(machine_resources()), directory.config(), folder,
                        folder + "/logs"};
    make_directory(options.log_directory);
    options.resourcemanager = {std::string(trim(read_file(directory.address_file()))), rpc::resourcemanager_name,
                               directory.authority_file()};
    options.token = directory.token_of(name);
    options.resourcemanager_for_masters = directory.local_address();
    options.tcp = {loopback, directory.keys_of(name)};
    options.on_joined = say_ready;
    options.traits = directory.config().nodes.traits_of(name);
    nm::NodeManager nodemanager(loop, std::move(options));
    const SignalWatch signals(loop, {SIGTERM, SIGINT}, [&](int) { nodemanager.shut_down([&] { loop.stop(); }); });
    loop.run();
  });
}

}  // namespace

void add_daemon_commands(Cli& cli) {
  auto& state = cli.root().keep<DaemonCommand>();
  const auto add = [&](Options parent, const char* name, const char* help, const char* example,
                       int (*action)(const DaemonCommand&)) {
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
  add(cli.root(), "resourcemanager", "Run a cluster's ResourceManager in the foreground",
      "heddle resourcemanager --dir ~/cluster", run_resourcemanager)
      .flag("--background", state.background, "");
  add(cli.root(), "nodemanager", "Run one of its NodeManagers in the foreground",
      "heddle nodemanager --dir ~/cluster --name node-1", run_nodemanager)
      .text("--name", state.name, "NAME", "Which node")
      .flag("--background", state.background, "");
}

}  // namespace heddle::client
