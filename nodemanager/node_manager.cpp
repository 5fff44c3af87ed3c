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
        logs_(options_.log_directory),
        log_polls_(loop),
        log_reader_(loop, 1),
        resourcemanager_(loop, options_.resourcemanager, options_.token),
        containers_(loop, resourcemanager_, logs_, {folders_, options_.stop_grace, listen_locally()},
                    container_events()),
        link_(loop, resourcemanager_, offer(), link_events()) {
    serve_masters();
    serve_logs();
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
    local_.node_address = server_.listen_unix(options_.directory + "/node.socket");
    local_.shuffle_address = shuffle_.server().listen_unix(options_.directory + "/shuffle.socket");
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
            [this](const ContainerId& id) { log_polls_.wake(id); },
            [this](const ContainerId& id, wire::ContainerExit exit) {
              exit.container_id = id.str();
              link_.report_exit(std::move(exit));
              relay_.forget(id);
              log_polls_.wake(id);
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
      log_reader_.run([this, id] { logs_.remove(id); }, log::warn_on_error);
    }
  }

  void start(const wire::Grant& grant, const wire::LaunchSpec& spec) {
    const rpc::Identity identity{grant.is_master ? Role::master : Role::container, grant.container_id, grant.user};
    auto with_devices = spec;
    // An empty list matters too: it keeps a container away from the GPUs that are others'.
    for (const auto& [resource, all] : options_.traits.devices) {
      const auto ids = grant.devices.contains(resource) ? join(grant.devices.at(resource), ",") : "";
      std::string name;
      for (const unsigned char c : resource) name += c == '-' ? '_' : static_cast<char>(std::toupper(c));
      with_devices.environment[fmt::format("HEDDLE_{}_DEVICES", name)] = ids;
      if (resource == "gpu") with_devices.environment["CUDA_VISIBLE_DEVICES"] = ids;
    }
    containers_.start(grant, with_devices, rpc::make_token(key_.get(), identity));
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

  void serve_logs() {
    server_.on(wire::container_protocol::list_logs, {Role::resourcemanager}, [this](auto& call) {
      const auto listing = std::make_shared<wire::LogListing>();
      log_reader_.run(
          [this, listing, id = ApplicationId::parse(call.request.application_id)] {
            *listing = logs_.list(id, options_.name);
          },
          [listing, reply = call.reply](const std::optional<Error>& error) {
            error ? reply.fail(*error) : reply(*listing);
          });
    });
    server_.on(wire::container_protocol::read_log, {Role::resourcemanager}, [this](auto& call) {
      read_log(call.request, call.reply, Clock::now() + rpc::wait_limit(call.request.wait_millis));
    });
  }

  /// Waits before it reads, so that output which comes during the read cannot go unnoticed.
  void read_log(const wire::ReadLogRequest& request, const rpc::Reply<wire::LogChunk>& reply, TimePoint until) {
    const auto id = ContainerId::parse(request.container_id);
    const bool ended = !containers_.is_running(id);
    const bool last_try = ended || Clock::now() >= until;
    if (!last_try) {
      log_polls_.park(id, until - Clock::now(), [=, this, parked = false](bool must) mutable {
        if (!std::exchange(parked, true) && !must) return false;
        log_reader_.run([] {}, [=, this](const auto&) { reply.waiting() ? read_log(request, reply, until) : void(); });
        return true;
      });
    }
    const auto bytes = std::make_shared<std::string>();
    log_reader_.run([this, request, bytes] { *bytes = logs_.read(request); },
                    [=](const std::optional<Error>& error) {
                      if (error) return reply.fail(*error);
                      wire::LogChunk chunk;
                      chunk.ended = ended && bytes->size() < rpc::max_attachment_size;
                      if (last_try || !bytes->empty()) reply(chunk, {std::move(*bytes)});
                    });
  }

  Options options_;
  Folders folders_;
  ContainerKey key_;
  rpc::ContainerEnvironment local_;
  rpc::Server server_;
  ShuffleService shuffle_;
  Relay relay_;
  LogFiles logs_;
  rpc::LongPolls<ContainerId> log_polls_;
  Workers log_reader_;
  rpc::Client resourcemanager_;
  Containers containers_;
  Link link_;
};

NodeManager::NodeManager(EventLoop& loop, Options options)
    : shell_(std::make_unique<Shell>(loop, std::move(options))) {}

NodeManager::~NodeManager() = default;

void NodeManager::shut_down(std::function<void()> done) { shell_->shut_down(std::move(done)); }

}  // namespace heddle::nm
