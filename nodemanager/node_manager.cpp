#include "nodemanager/node_manager.h"

#include <mutex>

#include "common/log.h"
#include "common/text.h"
#include "nodemanager/containers.h"
#include "nodemanager/link.h"
#include "nodemanager/relay.h"
#include "nodemanager/shuffle_service.h"
#include "wire/container.h"

namespace heddle::nm {
namespace {

using rpc::Role;

/// The key that signs grants and tokens, which arrives on registering. The shuffle's thread reads it too.
class ContainerKey {
 public:
  void set(std::string key) {
    const std::lock_guard lock(mutex_);
    key_ = std::move(key);
  }

  std::string get() const {
    const std::lock_guard lock(mutex_);
    return key_;
  }

  rpc::Identity authenticate(const rpc::Credentials& credentials) const {
    const auto key = get();
    if (key.empty()) throw Error(Code::unavailable, "this node has not joined its cluster yet");
    if (auto identity = rpc::read_token(key, credentials.token)) return *identity;
    throw Error(Code::unauthenticated, "the token is not valid for this cluster");
  }

 private:
  mutable std::mutex mutex_;
  std::string key_;
};

}  // namespace

class NodeManager::Shell {
 public:
  Shell(EventLoop& loop, Options options)
      : options_(std::move(options)),
        folders_(Folders::make(options_.directory, !options_.tcp)),
        server_(loop, std::bind_front(&ContainerKey::authenticate, &key_)),
        shuffle_(folders_.shuffle, std::bind_front(&ContainerKey::authenticate, &key_)),
        relay_(loop, server_),
        logs_(loop, server_, options_.name, options_.log_directory, options_.config.logs),
        resourcemanager_(loop, options_.resourcemanager, options_.token),
        containers_(loop, resourcemanager_, logs_, {folders_, options_.config, options_.traits, listen_locally()},
                    container_events()),
        link_(loop, resourcemanager_, offer(), link_events()) {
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
    local_.resourcemanager_address = options_.resourcemanager_for_masters;
    local_.authority = options_.resourcemanager.authority;
    local_.embedded = !options_.tcp;
    return local_;
  }

  wire::NodeRegistrationRequest offer() {
    const auto& tcp = options_.tcp;
    wire::NodeRegistrationRequest offer;
    offer.node.name = options_.name;
    offer.node.host = host_name();
    offer.node.rack = options_.traits.rack;
    offer.node.address = tcp ? server_.listen_tcp(tcp->host + ":0", tcp->keys) : local_.node_address;
    offer.node.shuffle_address =
        tcp ? shuffle_.server().listen_tcp(tcp->host + ":0", tcp->keys) : local_.shuffle_address;
    offer.capacity = rpc::to_wire(options_.capacity);
    offer.capacity.named = options_.traits.resources;
    offer.labels = options_.traits.labels;
    offer.devices = options_.traits.devices;
    return offer;
  }

  Containers::Events container_events() {
    return {[this](const ContainerId& id, pid_t pid, bool is_master) {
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
            [this](const ApplicationId& id) { link_.report_cleaned(id.str()); }};
  }

  Link::Events link_events() {
    return {[this](const wire::NodeRegistration& registration) {
              key_.set(registration.container_key);
              log::info("joined the cluster with {}", options_.capacity.str());
              if (options_.on_joined) options_.on_joined();
            },
            [this](const wire::SyncResponse& commands) { obey(commands); },
            [this] {
              log::warning("the ResourceManager no longer knows this node; ending its containers to join again");
              containers_.clear([this] { link_.join(); });
            }};
  }

  void obey(const wire::SyncResponse& commands) {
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
    const rpc::Identity identity{grant.is_master ? Role::master : Role::container, grant.container_id, grant.user};
    containers_.start(grant, spec, rpc::make_token(key_.get(), identity));
  }

  void serve_masters() {
    server_.on(wire::container_protocol::start_container, {Role::master}, [this](auto& call) {
      const auto& grant = call.request.grant;
      if (!rpc::grant_is_signed(key_.get(), grant)) throw Error(Code::denied, "the grant is not the ResourceManager's");
      const auto master = ContainerId::parse(call.caller.subject);
      const auto id = ContainerId::parse(grant.container_id);
      if (id.application != master.application || id.attempt != master.attempt || grant.is_master) {
        throw Error(Code::denied, "the grant is not this master's");
      }
      if (grant.node.name != options_.name) throw Error(Code::denied, "the grant is for {}", grant.node.name);
      if (grant.registration != link_.registration()) throw Error(Code::stale, "{} has restarted since", options_.name);
      start(grant, call.request.spec);
      call.reply();
    });
  }

  Options options_;
  Folders folders_;
  ContainerKey key_;
  rpc::ContainerEnvironment local_;
  rpc::Server server_;
  ShuffleService shuffle_;
  Relay relay_;
  LogService logs_;
  rpc::Client resourcemanager_;
  Containers containers_;
  Link link_;
};

NodeManager::NodeManager(EventLoop& loop, Options options)
    : shell_(std::make_unique<Shell>(loop, std::move(options))) {}

NodeManager::~NodeManager() = default;

void NodeManager::shut_down(std::function<void()> done) { shell_->shut_down(std::move(done)); }

}  // namespace heddle::nm
