#include "common/overloaded.h"
#include "resourcemanager/core.h"
#include "thrift/codec.h"
#include "thrift/identity.h"
#include "thrift/node_limits.h"

namespace heddle::rm {
namespace {

/// A launch may be as large as a submission, and a reply must fit a frame.
constexpr std::size_t max_launches_per_reply = 8;
constexpr std::size_t max_description_size = 4 * kib;
constexpr std::size_t max_commands_per_reply = 10'000;

Error unknown_registration(const std::string& name) { return {Code::resync, "{} must register again", name}; }

}  // namespace

wire::NodeRegistration Core::register_node(const wire::NodeRegistrationRequest& request, Now now) {
  const auto& name = request.node.name;
  auto listed = request;
  listed.devices.clear();
  if (rpc::encode(listed).size() > max_description_size || rpc::encode(request).size() > mib) {
    throw Error(Code::limit, "a node's names, addresses and labels may take {}, and its devices' ids 1 MiB",
                format_bytes(max_description_size));
  }
  const auto capacity = rpc::from_wire(request.capacity);
  for (const auto& [resource, ids] : request.devices) {
    if (!capacity.named.contains(resource) || capacity.named.at(resource) != std::ssize(ids)) {
      throw Error(Code::invalid, "{} must give one id for each {} that it offers", name, resource);
    }
  }
  if (live_node(name) != nullptr && nodes_.at(name).offer.nonce != request.nonce) lose_node(name, "it restarted", now);
  if (live_node(name) == nullptr) {
    auto& scheduled =
        scheduler_.add_node({name, request.node.host, request.node.rack, capacity, request.labels, request.only_user});
    auto& node = nodes_[name] = {request, ++last_registration_, true, &scheduled, request.devices};
    node.key = rpc::node_key(secret_, name, node.registration);
    open_or_close(node);
    effects_.nodes_changed = true;
    effects_.notes.push_back(fmt::format("{} joined with {}", name, capacity.str()));
  }
  node_deadlines_.set(name, now.steady + config_.nodes.timeout);
  wire::NodeRegistration registration;
  registration.registration = nodes_.at(name).registration;
  registration.key = nodes_.at(name).key;
  return registration;
}

void Core::sync_node(const std::string& name, const wire::SyncRequest& request, Now now) {
  if (current_node(name, request.registration) == nullptr) throw unknown_registration(name);
  auto& node = nodes_.at(name);
  node_deadlines_.set(name, now.steady + config_.nodes.timeout);
  node.commands.acknowledge(request.acknowledged);
  // A leaving node's containers did not fail by themselves, so their exits count as the node's loss.
  if (request.leaving) return lose_node(name, "it shut down", now);

  if (const auto problem = rpc::shortened(request.problem); problem != node.offer.problem) {
    node.offer.problem = problem;
    effects_.notes.push_back(
        fmt::format("{} is {}", name, problem.empty() ? "healthy again" : "unhealthy: " + problem));
    open_or_close(node);
  }

  // News is repeated until it is acknowledged, so some of it is about containers that are long gone.
  const auto is_here = [&](const ContainerId& id) {
    const auto* container = find_container(id);
    return container != nullptr && container->node == &node;
  };
  for (const auto& start : request.started) {
    const auto id = ContainerId::parse(start.container_id);
    if (is_here(id)) container_started(id, start.pid, now);
  }
  for (const auto& exit : request.exits) {
    const auto id = ContainerId::parse(exit.container_id);
    if (is_here(id)) container_ended(id, rpc::shortened(exit), now);
  }
  for (const auto& id : request.cleaned) {
    const auto application = applications_.find(ApplicationId::parse(id));
    if (application == applications_.end() || !application->second.decided()) continue;
    application->second.nodes_to_clean.erase(name);
    complete_if_clean(application->second);
  }
}

/// `pid` is 0 while the node is still fetching the container's files, which may take any time.
void Core::container_started(const ContainerId& id, std::int32_t pid, Now now) {
  auto& application = applications_.at(id.application);
  application.containers.at(id).started = true;
  if (id != application.attempt.master || pid == 0 || application.record.info.master_pid == pid) return;
  application.record.info.master_pid = pid;
  changed(application);
  if (application.record.kill_requested && !application.decided()) {
    application_deadlines_.set(application.id, now.steady + kill_grace(application));
  } else if (!application.attempt.registered && !application.record.kill_requested) {
    application_deadlines_.set(application.id, now.steady + config_.applications.register_timeout);
  }
}

std::set<ContainerId> Core::containers_on(const Node& node) {
  std::set<ContainerId> ids;
  for (const auto* container : node.scheduled->containers) {
    if (container->state != scheduler::Container::State::held) ids.insert(id_of(*container));
  }
  return ids;
}

void Core::lose_node(const std::string& name, const std::string& why, Now now) {
  auto& node = nodes_.at(name);
  effects_.notes.push_back(fmt::format("{} is lost: {}", name, why));
  for (const auto& id : containers_on(node)) {
    wire::ContainerExit exit;
    exit.container_id = id.str();
    exit.reason = wire::ExitReason::NODE_LOST;
    exit.message = fmt::format("was lost with {} ({})", name, why);
    container_ended(id, std::move(exit), now);
  }
  for (const auto& id : unfinished()) {
    auto& application = applications_.at(id);
    if (application.nodes_to_clean.erase(name) == 0) continue;
    application.attempt.needed_nodes.erase(name);
    application.attempt.last_exits.erase(&node);
    if (!application.decided()) tell(application, LostNode{name});
    complete_if_clean(application);
  }
  scheduler_.remove_node(*std::exchange(node.scheduled, nullptr));
  node_deadlines_.clear(name);
  node.live = false;
  closed_nodes_.erase(name);
  node.commands = {};
  effects_.nodes_with_commands.insert(name);
  effects_.nodes_changed = true;
}

const wire::NodeAddress* Core::live_node(const std::string& name) const {
  const auto node = nodes_.find(name);
  return node != nodes_.end() && node->second.live ? &node->second.offer.node : nullptr;
}

std::string Core::token_for(const std::string& node) const {
  return rpc::make_token(nodes_.at(node).key, {rpc::Role::resourcemanager});
}

const Core::Node* Core::current_node(const std::string& name, std::int64_t registration) const {
  return live_node(name) != nullptr && nodes_.at(name).registration == registration ? &nodes_.at(name) : nullptr;
}

bool Core::has_commands(const std::string& name, std::int64_t registration) const {
  const auto* node = current_node(name, registration);
  return node == nullptr || !node->commands.unacknowledged().empty();
}

wire::SyncResponse Core::commands_for(const std::string& name, std::int64_t registration) const {
  const auto* node = current_node(name, registration);
  if (node == nullptr) throw unknown_registration(name);
  wire::SyncResponse reply;
  const Overloaded add{
      [&](const Key& key) { reply.application_keys[key.application] = rpc::application_key(secret_, key.application); },
      [&](const wire::MasterLaunch& launch) { reply.launch.push_back(launch); },
      [&](const Stop& stop) { reply.stop.push_back(stop.container); },
      [&](const Finished& finished) { reply.finished.push_back(finished.application); },
      [&](const Forgotten& forgotten) { reply.forgotten.push_back(forgotten.application); }};
  reply.number = node->commands.deliver(max_commands_per_reply, [&](const Command& command) {
    std::visit(add, command);
    return reply.launch.size() < max_launches_per_reply;
  });
  return reply;
}

}  // namespace heddle::rm
