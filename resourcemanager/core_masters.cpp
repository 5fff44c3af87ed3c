#include <algorithm>

#include "common/overloaded.h"
#include "common/units.h"
#include "resourcemanager/core.h"
#include "thrift/codec.h"

namespace heddle::rm {
namespace {

using State = wire::ApplicationState;

constexpr std::size_t max_report_size = mib;
constexpr std::size_t max_message_size = 16 * kib;
constexpr std::size_t max_journal_size = 16 * mib;
constexpr std::size_t max_events_per_reply = 2000;
constexpr Duration longest_run = 24h * 3650;

void check_report(const wire::Report& report) {
  if (report.json.size() > max_report_size) {
    throw Error(Code::limit, "the report is larger than {}", format_bytes(max_report_size));
  }
  if (!(report.progress >= 0 && report.progress <= 1)) throw Error(Code::invalid, "progress must be from 0 to 1");
}

Error replaced(const ContainerId& master) {
  return {Code::stale, "{} is no longer the master of its application", master.str()};
}

}  // namespace

bool Core::is_current(const ContainerId& master) const {
  const auto application = applications_.find(master.application);
  return application != applications_.end() && application->second.attempt.master == master;
}

Core::Application& Core::application_of(const ContainerId& master) {
  if (!is_current(master)) throw replaced(master);
  return applications_.at(master.application);
}

wire::MasterRegistration Core::register_master(const ContainerId& master, Now now) {
  auto& application = application_of(master);
  auto& info = application.record.info;
  if (!std::exchange(application.attempt.registered, true) && !application.decided()) {
    application.state = State::RUNNING;
    if (info.started_at == 0) info.started_at = now.wall_millis;
    if (!application.record.kill_requested) application_deadlines_.clear(application.id);
    changed(application);
  }
  wire::MasterRegistration registration;
  registration.application_id = info.id;
  registration.attempt = info.attempt;
  registration.last_attempt = application.record.failures + 1 >= allowed_attempts(application);
  registration.files = application.record.submission.files;
  registration.journal = application.journal;
  return registration;
}

void Core::allocate(const ContainerId& master, const wire::AllocateRequest& request) {
  auto& application = application_of(master);
  auto& attempt = application.attempt;
  if (!attempt.registered) throw Error(Code::resync, "call register_master first");
  check_report(request.report);
  std::vector<ContainerId> released;
  released.reserve(request.release.size());
  for (const auto& id : request.release) released.push_back(ContainerId::parse(id));

  const bool newest = request.number > attempt.newest_call && request.acknowledged >= attempt.events.acknowledged();
  if (newest && !application.decided()) {
    set_asks(application, request);
    attempt.newest_call = request.number;
    if (request.__isset.report) {
      application.record.info.report = request.report;
      changed(application);
    }
  }
  attempt.events.acknowledge(request.acknowledged);
  for (const auto& id : released) {
    if (id != master && application.containers.contains(id)) stop_container(id, wire::ExitReason::STOPPED);
  }
}

void Core::set_asks(Application& application, const wire::AllocateRequest& request) {
  std::vector<scheduler::Ask> asks;
  for (const auto& sent : request.asks) {
    const auto& ask = asks.emplace_back(scheduler::Ask{
        sent.priority, rpc::from_wire(sent.size), sent.place, sent.count, sent.label, sent.gang, sent.revocable,
        std::chrono::milliseconds(std::clamp<std::int64_t>(sent.run_millis, 0, to_millis(longest_run)))});
    if (ask.count < 0) throw Error(Code::invalid, "an ask's count cannot be {}", ask.count);
    if (ask.size.memory < mib) throw Error(Code::invalid, "a container needs at least 1 MiB of memory");
    if (ask.count == 0 || (!ask.place.empty() && ask.size.named.empty())) continue;
    if (const auto reason = scheduler_.refusal(*application.scheduled, ask)) {
      throw Error(Code::unsatisfiable, "{}", *reason);
    }
  }
  // The master counted before it saw the grants that are still on their way to it.
  application.attempt.events.acknowledge(request.acknowledged);
  for (const auto& event : application.attempt.events.unacknowledged()) {
    const auto* grant = std::get_if<wire::Grant>(&event);
    if (grant == nullptr || asks.empty()) continue;
    const auto size = rpc::from_wire(grant->size);
    for (auto& ask : asks) {
      const bool answered =
          ask.priority == grant->priority && ask.size == size && (ask.place.empty() || ask.place == grant->place);
      if (answered && ask.count > 0) --ask.count;
    }
  }
  for (const auto& ask : asks) scheduler_.set_ask(*application.scheduled, ask);
}

bool Core::has_news(const ContainerId& master) const {
  return !is_current(master) || !applications_.at(master.application).attempt.events.unacknowledged().empty();
}

wire::AllocateResponse Core::news_for(const ContainerId& master, Now now) const {
  if (!is_current(master)) throw replaced(master);
  const auto& application = applications_.at(master.application);
  wire::AllocateResponse news;
  const Overloaded add{[&](const wire::Grant& grant) { news.grants.push_back(grant); },
                       [&](const wire::ContainerExit& exit) { news.exits.push_back(exit); },
                       [&](const LostNode& node) { news.lost_nodes.push_back(node.name); },
                       [&](const Yield& yield) { news.yield_containers.push_back(yield.container); },
                       [&](const KillRequested&) { news.kill_requested = true; }};
  news.number = application.attempt.events.deliver(max_events_per_reply, [&](const Event& event) {
    std::visit(add, event);
    return true;
  });
  news.limit = to_wire(scheduler_.limit(*application.scheduled));
  if (news.grants.empty()) news.waits = waits_of(application, false, now.steady);
  return news;
}

void Core::append_journal(const ContainerId& master, const wire::JournalRequest& request) {
  auto& application = application_of(master);
  auto& journal = application.journal;
  if (application.decided()) throw replaced(master);
  if (request.index >= 0 && request.index < std::ssize(journal) && journal[request.index] == request.entry) return;
  if (request.index != std::ssize(journal)) {
    throw Error(Code::invalid, "the journal's next entry is {}, not {}", journal.size(), request.index);
  }
  constexpr std::size_t entry_overhead = 8;
  const auto size = request.entry.size() + entry_overhead;
  if (application.journal_size + size > max_journal_size) {
    throw Error(Code::limit, "the journal would be larger than {}", format_bytes(max_journal_size));
  }
  application.journal_size += size;
  effects_.batch[journal_key(application.id, journal.size())] = request.entry;
  journal.push_back(request.entry);
}

void Core::finish(const ContainerId& master, const wire::FinishRequest& request, Now now) {
  auto& application = application_of(master);
  if (request.state < State::SUCCEEDED || request.state > State::KILLED) {
    throw Error(Code::invalid, "an outcome is SUCCEEDED, FAILED or KILLED");
  }
  check_report(request.report);
  if (application.decided()) return;
  application.record.info.report = request.report;
  decide(application, request.state, request.message.substr(0, max_message_size), now);
}

}  // namespace heddle::rm
