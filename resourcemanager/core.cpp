#include "resourcemanager/core.h"

#include <algorithm>

#include "common/text.h"
#include "common/units.h"
#include "thrift/codec.h"
#include "thrift/enum_names.h"
#include "thrift/identity.h"

namespace heddle::rm {
namespace {

using State = wire::ApplicationState;

constexpr Duration grant_lifetime = 60s;
/// For a master to exit by itself after it has finished, and then for the nodes to clean up.
constexpr Duration finishing_step = 5s;
constexpr int epoch_shift = 36;
/// The scheduler keeps one number for each container: its attempt above these bits, and its sequence in them.
constexpr int sequence_bits = 40;

const std::string cluster_epoch_key = "cluster_epoch";
const std::string application_prefix = "application/";

}  // namespace

Core::Core(Config config, std::string secret, const Snapshot& snapshot, Now now)
    : config_(std::move(config)),
      secret_(std::move(secret)),
      last_registration_(snapshot.epoch << epoch_shift),
      last_version_(snapshot.epoch << epoch_shift),
      scheduler_(config_.policy) {
  const auto previous = snapshot.values.find(cluster_epoch_key);
  const auto earliest =
      previous == snapshot.values.end() ? 0 : to_number<std::int64_t>(previous->second).value_or(0) + 1;
  cluster_epoch_ = std::max(now.wall_millis, earliest);
  effects_.batch[cluster_epoch_key] = std::to_string(cluster_epoch_);
  recover_queues(snapshot);
  recover_drains(snapshot, now);
  recover(snapshot, now);
}

/// Nodes end their containers when they register again, so each unfinished application gets a new master.
void Core::recover(const Snapshot& snapshot, Now now) {
  std::multimap<std::int64_t, const Application*> finished;
  for (const auto& [key, value] : snapshot.beneath(application_prefix)) {
    auto record = rpc::decode<wire::StoredApplication>(value, rpc::Source::resourcemanager);
    const auto id = ApplicationId::parse(record.info.id);
    const auto state = record.info.state;
    auto& application = applications_.emplace(id, Application{id, std::move(record), state}).first->second;
    application.submitted_size = value.size();
    changed(application);
    if (application.finished()) {
      finished.emplace(application.record.info.finished_at, &application);
      continue;
    }
    for (auto entry = snapshot.values.end();
         (entry = snapshot.values.find(journal_key(id, application.journal.size()))) != snapshot.values.end();) {
      application.journal_size += application.journal.emplace_back(entry->second).size();
    }
    auto& queue = application.record.info.queue;
    if (const auto* known = policy().find(queue); known == nullptr || !known->leaf) {
      const auto gone = std::exchange(queue, std::ranges::find_if(policy().queues, &QueueConfig::leaf)->name);
      effects_.notes.push_back(fmt::format("{} moves to {}, since {} is gone", id.str(), queue, gone));
    }
    count_against(application.record.info.user, 1, 0);
    unfinished_.insert(id);
  }
  for (const auto& [time, application] : finished)
    history_.add(application->record.info.user, application->id, application->submitted_size);
  for (const auto& id : unfinished()) {
    auto& application = applications_.at(id);
    admit(application);
    // Its master may have been about to publish a result, so that master's successor is told of the kill.
    if (application.record.kill_requested && application.journal.empty()) decide(application, State::KILLED, "", now);
    if (application.is_external())
      end_external_master(application, "was cut off by a restart of the ResourceManager", now);
  }
  trim_history();
}

std::string Core::journal_key(const ApplicationId& id, std::size_t index) {
  return fmt::format("journal/{}/{}", id.str(), index);
}

scheduler::ApplicationSpec Core::spec_of(const wire::StoredApplication& record) {
  const auto& submission = record.submission;
  const auto& info = record.info;
  scheduler::ApplicationSpec spec{ApplicationId::parse(info.id),
                                  info.user,
                                  info.queue,
                                  info.priority,
                                  rpc::from_wire(submission.master_size),
                                  {},
                                  submission.container_label,
                                  submission.gang_size,
                                  submission.external_master};
  for (const auto& size : submission.container_sizes) spec.container_sizes.push_back(rpc::from_wire(size));
  return spec;
}

void Core::advance(Now now) {
  while (const auto name = node_deadlines_.take_due(now.steady)) {
    lose_node(*name, fmt::format("it was silent for {}", format_duration(config_.nodes.timeout)), now);
  }
  expire_grants(now);
  while (const auto id = application_deadlines_.take_due(now.steady)) {
    if (const auto reservation = reserved_.extract(*id)) {
      count_against(reservation.mapped(), -1, 0);
      effects_.unstaged.push_back(*id);
    } else {
      application_due(applications_.at(*id), now);
    }
  }
  while (const auto name = drain_deadlines_.take_due(now.steady)) cut_drain_short(*name);
  release_followers(now);
  const auto& decisions = scheduler_.schedule(now.steady);
  for (const auto* application : decisions.let_in) let_in(applications_.at(application->id));
  for (const auto& decision : decisions.grants) grant(decision, now);
  for (const auto* victim : decisions.yields) {
    const auto id = id_of(*victim);
    auto& application = applications_.at(id.application);
    if (id.attempt == application.record.info.attempt && !application.decided()) tell(application, Yield{id.str()});
  }
  for (const auto* victim : decisions.kills) stop_container(id_of(*victim), wire::ExitReason::PREEMPTED);
  // Asks that have just been let in are served at once.
  if (!decisions.let_in.empty()) return advance(now);
  trim_history();
}

void Core::expire_grants(Now now) {
  for (; !grant_deadlines_.empty(); grant_deadlines_.pop_front()) {
    const auto& [deadline, id] = grant_deadlines_.front();
    const auto* container = find_container(id);
    if (container == nullptr || container->started || container->stopping) continue;
    if (deadline > now.steady) return;
    stop_container(id, wire::ExitReason::EXPIRED);
  }
}

TimePoint Core::next_deadline() const {
  return std::min({node_deadlines_.next(), grant_deadlines_.empty() ? TimePoint::max() : grant_deadlines_.front().first,
                   application_deadlines_.next(), drain_deadlines_.next(), scheduler_.next_deadline()});
}

void Core::admit(Application& application) {
  unfinished_.insert(application.id);
  weigh(application);
  application.scheduled = &scheduler_.add_application(spec_of(application.record));
  for (const auto& text : application.record.submission.after) {
    const auto id = ApplicationId::parse(text);
    // One that has left the history succeeded, or this one would have failed then.
    if (!knows(id) && !foreign_.contains(id)) continue;
    if (!application.awaited.insert(id).second) continue;
    followers_[id].insert(application.id);
    const auto state = knows(id) ? applications_.at(id).state : foreign_.at(id).value_or(State::RUNNING);
    if (state > State::FINISHING) ended_.emplace_back(id, state);
  }
  start_attempt(application);
}

void Core::release_followers(Now now) {
  while (!ended_.empty()) {
    const auto [id, outcome] = ended_.back();
    ended_.pop_back();
    const auto followers = followers_.extract(id);
    if (!followers) continue;
    for (const auto& follower : followers.mapped()) {
      if (!unfinished_.contains(follower) || applications_.at(follower).decided()) continue;
      auto& application = applications_.at(follower);
      application.awaited.erase(id);
      changed(application);
      if (outcome != State::SUCCEEDED) {
        decide(application, State::FAILED,
               fmt::format("it was to start after {}, which {}.", id.str(),
                           outcome == State::KILLED ? "was killed" : "failed"),
               now);
      } else if (application.awaited.empty()) {
        scheduler_.ask_for_master(*application.scheduled);
      }
    }
  }
}

void Core::start_attempt(Application& application) {
  auto& info = application.record.info;
  ++info.attempt;
  info.master_container_id.clear();
  info.master_node.clear();
  info.master_pid = 0;
  application.attempt = {};
  application.state = State::ACCEPTED;
  if (application.record.kill_requested) tell(application, KillRequested());
  if (application.is_external()) {
    application.attempt.master = {application.id, info.attempt, ++application.attempt.containers_granted};
    application.attempt.early_asks.emplace();
    info.master_container_id = application.attempt.master->str();
  }
  if (application.awaited.empty()) scheduler_.ask_for_master(*application.scheduled);
  changed(application);
  save(application);
}

ContainerId Core::id_of(const scheduler::Container& container) {
  return {container.application->id, static_cast<std::int32_t>(container.tag >> sequence_bits),
          container.tag & ((std::int64_t{1} << sequence_bits) - 1)};
}

Core::Container* Core::find_container(const ContainerId& id) {
  const auto application = applications_.find(id.application);
  if (application == applications_.end()) return nullptr;
  const auto container = application->second.containers.find(id);
  return container == application->second.containers.end() ? nullptr : &container->second;
}

void Core::grant(const scheduler::Grant& decision, Now now) {
  auto& scheduled = *decision.container;
  auto& application = applications_.at(scheduled.application->id);
  auto& info = application.record.info;
  const auto& name = scheduled.node->name;
  auto& node = nodes_.at(name);
  const auto size = scheduler_.names().to_resources(scheduled.shape->size);
  scheduled.tag = std::int64_t{info.attempt} << sequence_bits | ++application.attempt.containers_granted;
  const auto id = id_of(scheduled);
  wire::Grant grant;
  grant.devices = take_devices(node.free_devices, size);
  meter(application, now);
  application.metered_millicores += size.millicores;
  application.metered_memory += size.memory;
  application.containers.emplace_hint(application.containers.end(), id, Container{&scheduled, &node, grant.devices});
  if (application.nodes_to_clean.insert(name).second) {
    if (application.record.nodes.insert(name).second) effects_.changed_applications.insert(application.id);
    command(name, Key{info.id});
  }
  grant_deadlines_.emplace_back(now.steady + grant_lifetime, id);

  grant.container_id = id.str();
  grant.user = info.user;
  grant.node = node.offer.node;
  grant.size = rpc::to_wire(size);
  grant.priority = decision.priority;
  if (decision.place != nullptr) grant.place = decision.place->name;
  grant.is_master = scheduled.is_master;
  grant.umask = application.record.submission.umask;
  grant.registration = node.registration;
  rpc::sign_grant(node.key, grant);
  if (!grant.is_master) {
    ++info.usage.containers;
    return tell(application, std::move(grant));
  }

  application.attempt.master = id;
  info.master_container_id = grant.container_id;
  info.master_node = name;
  changed(application);
  wire::MasterLaunch launch;
  launch.grant = std::move(grant);
  launch.spec = application.record.submission.master;
  command(name, std::move(launch));
}

void Core::stop_container(const ContainerId& id, wire::ExitReason::type reason) {
  auto& container = *find_container(id);
  if (container.stopping) return;
  container.stopping = reason;
  command(container.node->offer.node.name, Stop{id.str()});
}

void Core::container_ended(const ContainerId& id, wire::ContainerExit exit, Now now) {
  auto& application = applications_.at(id.application);
  meter(application, now);
  const auto container = std::move(application.containers.extract(id).mapped());
  application.metered_millicores -= container.scheduled->shape->size[0];
  application.metered_memory -= container.scheduled->shape->size[1];
  scheduler_.release(*container.scheduled);
  return_devices(container.node->free_devices, container.devices);
  if (exit.reason == wire::ExitReason::STOPPED && container.stopping == wire::ExitReason::EXPIRED) {
    exit.reason = wire::ExitReason::EXPIRED;
    exit.message = id == application.attempt.master ? "did not register in time" : "was not started in time";
  } else if (exit.reason == wire::ExitReason::STOPPED && container.stopping == wire::ExitReason::PREEMPTED) {
    exit.reason = wire::ExitReason::PREEMPTED;
    const auto& node = container.node->offer.node.name;
    exit.message = drains_.contains(node) ? fmt::format("was stopped, to drain {}", node)
                                          : "was preempted, to make room for another tenant";
    ++application.record.info.usage.preempted;
  }
  if (id == application.attempt.master) {
    master_ended(application, exit, now);
  } else if (id.attempt == application.record.info.attempt && !application.decided()) {
    tell(application, std::move(exit));
    application.attempt.last_exits[container.node] = application.attempt.events.last();
  }
  complete_if_clean(application);
}

void Core::master_ended(Application& application, const wire::ContainerExit& exit, Now now) {
  application.attempt.master.reset();
  application.record.info.master_pid = 0;
  effects_.masters_with_news.insert(application.id);
  forget_user_calls(application);
  if (application.decided()) return;
  application_deadlines_.clear(application.id);
  if (exit.reason != wire::ExitReason::PREEMPTED) ++application.record.failures;
  const bool spent = application.record.failures >= allowed_attempts(application);
  // A master with a journal may have been publishing a result. Its successor settles that, and is told of the kill.
  if (application.record.kill_requested && (spent || application.journal.empty())) {
    return decide(application, State::KILLED, "", now);
  }

  auto message = fmt::format("its master {} before it had finished", exit.message);
  if (exit.reason != wire::ExitReason::EXITED && exit.reason != wire::ExitReason::SIGNALED)
    message = "its master " + exit.message;
  if (!exit.stderr_tail.empty()) message += fmt::format(":\n{}", last_lines(exit.stderr_tail, 20));
  if (spent || exit.reason == wire::ExitReason::NOT_RUNNABLE || exit.reason == wire::ExitReason::OUT_OF_MEMORY)
    return decide(application, State::FAILED, message, now);

  effects_.notes.push_back(fmt::format("{} gets a new master: {}", application.id.str(), message));
  scheduler_.withdraw_asks(*application.scheduled);
  for (const auto& [id, container] : application.containers) stop_container(id, wire::ExitReason::STOPPED);
  start_attempt(application);
  application.attempt.displaced = exit.reason == wire::ExitReason::PREEMPTED;
}

/// One that has not registered cannot hear of it, so it is waited for only if it has a predecessor's work to settle.
Duration Core::kill_grace(const Application& application) {
  return application.attempt.registered || !application.journal.empty() ? 5s : 500ms;
}

std::int64_t Core::allowed_attempts(const Application& application) const {
  const std::int64_t asked = application.is_external() ? 1 : application.record.submission.max_attempts;
  return asked > 0 ? std::min(asked, config_.applications.attempts) : config_.applications.attempts;
}

/// The master has had its time: to register, to act on a kill, or to exit. Or the nodes have had theirs to clean up.
void Core::application_due(Application& application, Now now) {
  const auto master = application.attempt.master;
  if (master && application.is_external()) {
    return end_external_master(application, application.attempt.registered ? "went away" : "did not register in time",
                               now);
  }
  if (master) {
    const bool late = !application.attempt.registered && !application.record.kill_requested;
    stop_container(*master, late ? wire::ExitReason::EXPIRED : wire::ExitReason::STOPPED);
  } else {
    application.nodes_to_clean.clear();
  }
  if (application.decided()) application_deadlines_.set(application.id, now.steady + finishing_step);
  complete_if_clean(application);
}

void Core::decide(Application& application, State::type outcome, std::string message, Now now) {
  auto& info = application.record.info;
  if (outcome == State::FAILED && application.record.kill_requested) outcome = State::KILLED;
  info.state = outcome;
  // A kill has already said who asked for it.
  if (outcome != State::KILLED || !application.record.kill_requested) info.message = std::move(message);
  info.finished_at = now.wall_millis;
  application.state = State::FINISHING;
  scheduler_.withdraw_asks(*application.scheduled);
  for (const auto& [id, container] : application.containers) {
    if (id != application.attempt.master) stop_container(id, wire::ExitReason::STOPPED);
  }
  for (const auto& node : application.nodes_to_clean) command(node, Finished{info.id});
  for (std::size_t index = 0; index < application.journal.size(); ++index) {
    effects_.batch[journal_key(application.id, index)] = std::nullopt;
  }
  for (const auto& awaited : std::exchange(application.awaited, {})) {
    if (const auto list = followers_.find(awaited); list != followers_.end()) list->second.erase(application.id);
  }
  application.journal = {};
  application.journal_size = 0;
  application.record.submission.report = {};
  application.record.submission.master.environment.clear();  // It may hold secrets, and history needs none of it.
  application_deadlines_.set(application.id, now.steady + finishing_step);
  effects_.unstaged.push_back(application.id);
  if (application.is_external()) application.attempt.master.reset();
  effects_.masters_with_news.insert(application.id);
  forget_user_calls(application);
  changed(application);
  save(application);
  complete_if_clean(application);
}

void Core::complete_if_clean(Application& application) {
  if (application.state != State::FINISHING || !application.containers.empty() || !application.nodes_to_clean.empty()) {
    return;
  }
  application.state = application.record.info.state;
  application.attempt = {};
  scheduler_.remove_application(*std::exchange(application.scheduled, nullptr));
  bill(application);
  count_against(application.record.info.user, -1, -application.weight);
  history_.add(application.record.info.user, application.id, save(application, effects_.bookkeeping));
  if (followers_.contains(application.id)) ended_.emplace_back(application.id, application.state);
  application_deadlines_.clear(application.id);
  unfinished_.erase(application.id);
  changed(application);
  effects_.notes.push_back(
      fmt::format("{} ended: {}", application.id.str(), to_lower(wire::name_of(application.state))));
}

void Core::trim_history() {
  while (const auto id = history_.take_excess(config_.applications.history)) {
    const auto entry = applications_.extract(*id);
    const auto& record = entry.mapped().record;
    for (const auto& node : record.nodes) {
      if (live_node(node) != nullptr) command(node, Forgotten{record.info.id});
    }
    effects_.bookkeeping[application_prefix + record.info.id] = std::nullopt;
  }
}

void Core::tell(Application& application, Event event) {
  application.attempt.events.push(std::move(event));
  effects_.masters_with_news.insert(application.id);
}

void Core::command(const std::string& node, Command command) {
  nodes_.at(node).commands.push(std::move(command));
  effects_.nodes_with_commands.insert(node);
}

void Core::changed(Application& application) {
  application.record.info.version = ++last_version_;
  effects_.changed_applications.insert(application.id);
}

std::size_t Core::save(const Application& application, Batch& batch) {
  return batch[application_prefix + application.record.info.id].emplace(rpc::encode(application.record)).size();
}

}  // namespace heddle::rm
