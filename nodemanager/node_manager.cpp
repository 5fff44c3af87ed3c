#include "nodemanager/node_manager.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "common/text.h"
#include "nodemanager/check_service.h"
#include "nodemanager/containers.h"
#include "nodemanager/disk_health.h"
#include "nodemanager/keyring.h"
#include "nodemanager/link.h"
#include "nodemanager/relay.h"
#include "nodemanager/shuffle_service.h"
#include "nodemanager/tunnel.h"
#include "wire/container.h"

namespace heddle::nm {
namespace {

using rpc::Role;

}  // namespace

class NodeManager::Shell {
 public:
  Shell(EventLoop& loop, Options options)
      : options_(std::move(options)),
        folders_(Folders::make(options_.directory, !options_.tcp)),
        server_(loop, std::bind_front(&Keyring::authenticate, &keys_)),
        shuffle_(folders_.shuffle, std::bind_front(&Keyring::authenticate, &keys_)),
        relay_(loop, server_),
        tunnel_(loop, options_.resourcemanager.authority, rpc::workload_factor * options_.config.limits.connections),
        checks_(loop, server_, options_.name, options_.resourcemanager.authority, options_.config.security),
        logs_(loop, server_, options_.name, options_.log_directory, options_.config.logs),
        resourcemanager_(loop, options_.resourcemanager, options_.token),
        containers_(loop, resourcemanager_, logs_,
                    {folders_, options_.config, options_.traits, listen_locally(), options_.local_resourcemanager},
                    container_events()),
        link_(loop, resourcemanager_, offer(), link_events()) {
    const auto& limits = options_.config.limits;
    for (auto* server : {&server_, &shuffle_.server()}) server->limit({limits.connections, limits.requests_per_second});
    // An embedded job has no other node to go to, and does better to try than to wait.
    if (options_.tcp) {
      disks_.emplace(loop, std::vector{folders_.scratch, options_.log_directory}, options_.config.nodes.min_free_disk,
                     [this] { report_health(); });
      report_health();
    }
    if (options_.tcp) logs_.adopt_directory();  // An embedded node shares its own with other runs.
    serve_masters();
    shuffle_.start();
    link_.join();
  }

  void shut_down(std::function<void()> done) {
    link_.fall_silent();
    containers_.clear([this, done = std::move(done)] { link_.leave(done); });
  }

 private:
  rpc::ContainerEnvironment listen_locally() {
    local_.node_name = options_.name;
    local_.node_address = server_.listen_unix(folders_.shared + "/node.socket");
    local_.shuffle_address = shuffle_.server().listen_unix(folders_.shared + "/shuffle.socket");
    local_.resourcemanager_address = options_.local_resourcemanager;
    local_.embedded = !options_.tcp;
    if (local_.embedded) return local_;
    local_.tunnel_address = tunnel_.listen(folders_.shared + "/tunnel.socket");
    if (local_.resourcemanager_address.empty() || options_.resourcemanager_is_hidden) {
      local_.resourcemanager_address =
          tunnel_.listen(folders_.shared + "/resourcemanager.socket", options_.resourcemanager);
    }
    write_file(local_.authority = folders_.shared + "/ca.pem", read_file(options_.resourcemanager.authority));
    ::chmod(local_.authority.c_str(), 0644);
    return local_;
  }

  wire::NodeRegistrationRequest offer() {
    const auto& tcp = options_.tcp;
    wire::NodeRegistrationRequest offer;
    offer.node.name = options_.name;
    offer.node.host = host_name();
    offer.node.rack = options_.traits.rack;
    offer.node.address = tcp ? server_.listen_tcp(tcp->address.str(), *tcp->keys) : local_.node_address;
    offer.node.shuffle_address = local_.shuffle_address;
    if (tcp) {
      auto next = tcp->address;
      if (next.port != 0) ++next.port;
      offer.node.shuffle_address = shuffle_.server().listen_tcp(next.str(), *tcp->keys);
      offer.isolation = containers_.isolation();
      if (::geteuid() != 0) offer.only_user = user_name(::geteuid());
    }
    offer.capacity = rpc::to_wire(options_.capacity);
    offer.capacity.named = options_.traits.resources;
    offer.labels = options_.traits.labels;
    offer.devices = options_.traits.devices;
    return offer;
  }

  Containers::Events container_events() {
    return {[this](const ContainerId& id, pid_t pid, bool is_master) {
              if (pid == 0) relay_.admit(id);
              if (pid != 0 && !is_master) return;
              wire::ContainerStart start;
              start.container_id = id.str();
              start.pid = pid;
              link_.report_start(start, pid != 0);
            },
            [this](const ContainerId& id, wire::ContainerExit exit) {
              link_.report_exit(std::move(exit));
              relay_.forget(id);
            },
            [this](const ApplicationId& id) {
              keys_.remove(id);
              for (auto* server : {&server_, &shuffle_.server()}) {
                server->drop([id](const rpc::Identity& caller) {
                  return caller.role != Role::resourcemanager && ContainerId::parse(caller.subject).application == id;
                });
              }
              link_.report_cleaned(id.str());
            },
            [this](std::vector<std::string> stuck) {
              stuck_ = std::move(stuck);
              report_health();
            }};
  }

  /// Room that a process still holds cannot be granted again, and its cause is often a hung disk that would catch more.
  void report_health() {
    auto problem = !stuck_.empty() ? fmt::format("a process of {} outlasts SIGKILL", stuck_.front())
                   : disks_        ? disks_->problem()
                                   : "";
    if (!problem.empty()) log::warning("taking no new containers: {}", problem);
    link_.report_problem(std::move(problem));
  }

  Link::Events link_events() {
    return {[this](const wire::NodeRegistration& registration) {
              keys_.set_node_key(registration.key);
              log::info("joined the cluster with {}; limits by {}", options_.capacity.str(), containers_.isolation());
              if (options_.on_joined) options_.on_joined();
            },
            [this](const wire::SyncResponse& commands) { obey(commands); },
            [this] {
              log::warning("the ResourceManager no longer knows this node; ending its containers to join again");
              keys_.set_node_key("");
              containers_.clear([this] { link_.join(); });
            },
            [this](const Error& refusal) {
              if (!options_.on_refused) throw Error(refusal);
              containers_.clear([this, refusal] { options_.on_refused(refusal); });
            }};
  }

  void obey(const wire::SyncResponse& commands) {
    for (const auto& [id, key] : commands.application_keys) keys_.add(ApplicationId::parse(id), key);
    for (const auto& launch : commands.launch) start(launch.grant, launch.spec);
    for (const auto& id : commands.stop) containers_.stop(ContainerId::parse(id));
    for (const auto& id : commands.finished) containers_.finish(ApplicationId::parse(id));
    for (const auto& text : commands.forgotten) {
      const auto id = ApplicationId::parse(text);
      containers_.forget(id);
      logs_.forget(id);
    }
  }

  void start(const wire::Grant& grant, const wire::LaunchSpec& spec) {
    containers_.start(grant, spec, keys_.token_for(grant));
  }

  void serve_masters() {
    server_.on(wire::container_protocol::start_container, {Role::master}, [this](auto& call) {
      const auto& grant = call.request.grant;
      if (grant.node.name != options_.name) throw Error(Code::denied, "the grant is for {}", grant.node.name);
      if (grant.registration != link_.registration()) throw Error(Code::stale, "{} has restarted since", options_.name);
      if (!keys_.is_signed(grant)) throw Error(Code::denied, "the grant is not the ResourceManager's");
      const auto master = ContainerId::parse(call.caller.subject);
      const auto id = ContainerId::parse(grant.container_id);
      if (id.application != master.application || id.attempt != master.attempt || grant.is_master) {
        throw Error(Code::denied, "the grant is not this master's");
      }
      start(grant, call.request.spec);
      call.reply();
    });
  }

  Options options_;
  Folders folders_;
  Keyring keys_;
  rpc::ContainerEnvironment local_;
  rpc::Server server_;
  ShuffleService shuffle_;
  Relay relay_;
  Tunnel tunnel_;
  CheckService checks_;
  LogService logs_;
  rpc::Client resourcemanager_;
  Containers containers_;
  Link link_;
  std::optional<DiskHealth> disks_;
  std::vector<std::string> stuck_;
};

NodeManager::NodeManager(EventLoop& loop, Options options)
    : shell_(std::make_unique<Shell>(loop, std::move(options))) {}

NodeManager::~NodeManager() = default;

void NodeManager::shut_down(std::function<void()> done) { shell_->shut_down(std::move(done)); }

}  // namespace heddle::nm
