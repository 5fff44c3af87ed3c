#include <algorithm>

#include "common/overloaded.h"
#include "common/units.h"
#include "resourcemanager/core.h"
#include "thrift/codec.h"
#include "thrift/identity.h"

namespace heddle::rm {
namespace {

using State = wire::ApplicationState;

constexpr std::size_t max_report_size = mib;
constexpr std::size_t max_message_size = 16 * kib;
constexpr std::size_t max_journal_size = 16 * mib;
constexpr std::size_t max_events_per_reply = 2000;
constexpr std::size_t max_demands = 256;
constexpr std::size_t max_places = 100'000;
constexpr std::size_t max_place_size = 255;
constexpr std::size_t max_unanswered = 64;
constexpr Duration absence_allowed = 10s;
constexpr Duration longest_run = 24h * 3650;

void check_report(const wire::Report& report) {
  if (report.json.size() > max_report_size) {
    throw Error(Code::limit, "the report is larger than {}", format_bytes(max_report_size));
  }
  if (!(report.progress >= 0 && report.progress <= 1)) throw Error(Code::invalid, "progress must be from 0 to 1");
}

/// Counts every ask that is not a withdrawal as new, which a master within the limits leaves plenty of room for.
void check_variety(const scheduler::Application& application, const std::vector<scheduler::Ask>& asks) {
  std::set<std::tuple<std::int32_t, std::int64_t, std::int64_t>> kinds;
  std::size_t demands = 0;
  std::size_t places = 0;
  for (const auto* demand = application.demands; demand != nullptr; demand = demand->next, ++demands) {
    kinds.emplace(demand->priority, demand->shape->size[0], demand->shape->size[1]);
    places += demand->places.size();
  }
  for (const auto& ask : asks) {
    if (ask.count == 0) continue;
    if (kinds.emplace(ask.priority, ask.size.millicores, ask.size.memory).second || !ask.size.named.empty()) ++demands;
    if (!ask.place.empty()) ++places;
  }
  if (demands > max_demands || places > max_places) {
    throw Error(Code::limit, "an application may wait for {} priorities and sizes of container at a time, in {} places",
                max_demands, format_count(max_places));
  }
}

Error replaced(const ContainerId& master) {
  return {Code::stale, "{} is no longer the master of its application", master.str()};
}

}  // namespace

bool Core::is_current(const ContainerId& master) const {
  const auto application = applications_.find(master.application);
  return application != applications_.end() && application->second.attempt.master == master;
}

bool Core::is_latest(const ContainerId& master) const {
  return knows(master.application) && record(master.application).info.master_container_id == master.str();
}

wire::MasterCredentials Core::attach_master(const ApplicationId& id, const Account& account) const {
  const auto& application = applications_.at(id);
  const auto& info = application.record.info;
  if (info.user != account.name) throw Error(Code::denied, "only its owner may be the master of {}.", info.id);
  if (!application.is_external()) throw Error(Code::invalid, "{} was submitted with a master of its own.", info.id);
  if (application.decided()) throw Error(Code::stale, "{} has ended: {}", info.id, info.message);
  wire::MasterCredentials credentials;
  credentials.container_id = info.master_container_id;
  credentials.token =
      rpc::make_token(rpc::application_key(secret_, info.id), {rpc::Role::master, info.master_container_id, info.user});
  return credentials;
}

void Core::set_connected(const ContainerId& master, bool connected, Now now) {
  if (!is_current(master)) return;
  const auto& application = applications_.at(master.application);
  if (!application.is_external() || !application.attempt.registered || application.record.kill_requested) return;
  connected ? application_deadlines_.clear(application.id)
            : application_deadlines_.set(application.id, now.steady + absence_allowed);
}

void Core::let_in(Application& application) {
  const auto asks = std::exchange(application.attempt.early_asks, {}).value_or(std::vector<scheduler::Ask>());
  for (const auto& ask : asks) scheduler_.set_ask(*application.scheduled, ask);
}

void Core::end_external_master(Application& application, const std::string& how, Now now) {
  if (!application.decided())
    decide(application, State::FAILED, "its master, which ran outside the cluster, " + how, now);
}

std::int64_t Core::ask_master(const ApplicationId& id, const wire::MasterCall& call, const Account& account) {
  auto& application = applications_.at(id);
  auto& attempt = application.attempt;
  if (application.decided()) throw Error(Code::invalid, "{} has ended.", id.str());
  if (!attempt.registered)
    throw Error(Code::unavailable, "the master of {} has not started yet. Try again once it runs.", id.str());
  const auto unseen =
      static_cast<std::size_t>(std::ranges::count_if(attempt.events.unacknowledged(), [](const Event& event) {
        return std::holds_alternative<wire::UserCall>(event);
      }));
  if (call.method.size() + call.body.size() > max_report_size ||
      std::max(unseen, attempt.unanswered.size()) >= max_unanswered) {
    throw Error(Code::limit, "a master may have {} calls to answer, of {} each.", max_unanswered,
                format_bytes(max_report_size));
  }
  const auto size = call.method.size() + call.body.size();
  require_room(application.record.info.user, size);
  application.call_bytes += size;
  weigh(application);
  wire::UserCall sent;
  attempt.unanswered.insert(sent.number = ++last_user_call_);
  sent.user = account.name;
  sent.call = call;
  tell(application, std::move(sent));
  return last_user_call_;
}

void Core::answer_user(const ContainerId& master, const wire::AnswerCallRequest& answer) {
  auto& attempt = application_of(master).attempt;
  if (attempt.unanswered.erase(answer.number) != 0) effects_.answers.push_back(answer);
}

void Core::forget_user_calls(Application& application) {
  for (const auto number : std::exchange(application.attempt.unanswered, {})) {
    auto& answer = effects_.answers.emplace_back();
    answer.number = number;
    answer.__set_error(
        rpc::to_wire(Error(Code::unavailable, "the master of {} ended before it answered.", application.id.str())));
  }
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
    application_deadlines_.clear(application.id);
    if (application.record.kill_requested)
      application_deadlines_.set(application.id, now.steady + kill_grace(application));
    changed(application);
  }
  wire::MasterRegistration registration;
  registration.application_id = info.id;
  registration.attempt = info.attempt;
  registration.last_attempt = application.record.failures + 1 >= allowed_attempts(application);
  registration.files = application.record.submission.files;
  registration.displaced = application.attempt.displaced;
  registration.journal = application.journal;
  return registration;
}

void Core::allocate(const ContainerId& master, const wire::AllocateRequest& request) {
  auto& application = application_of(master);
  auto& attempt = application.attempt;
  if (!attempt.registered) throw Error(Code::resync, "call register_master first");
  check_report(request.report);
  if (const auto before = application.record.info.report.json.size(); request.report.json.size() > before) {
    require_room(application.record.info.user, request.report.json.size() - before);
  }
  std::vector<ContainerId> released;
  released.reserve(request.release.size());
  for (const auto& id : request.release) released.push_back(ContainerId::parse(id));

  const bool newest = request.number > attempt.newest_call && request.acknowledged >= attempt.events.acknowledged();
  if (newest && !application.decided()) {
    set_asks(application, request);
    attempt.newest_call = request.number;
    if (request.__isset.needed_nodes) {
      attempt.needed_nodes.clear();
      std::ranges::set_intersection(request.needed_nodes, application.nodes_to_clean,
                                    std::inserter(attempt.needed_nodes, attempt.needed_nodes.end()));
    }
    if (request.__isset.report) {
      application.record.info.report = request.report;
      changed(application);
    }
  }
  attempt.events.acknowledge(request.acknowledged);
  if (attempt.events.unacknowledged().empty()) application.call_bytes = 0;
  weigh(application);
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
    if (std::max(ask.place.size(), ask.label.size()) > max_place_size)
      throw Error(Code::invalid, "an ask's place or label is longer than any node's");
    if (ask.count < 0) throw Error(Code::invalid, "an ask's count cannot be {}", ask.count);
    if (ask.size.memory < least_memory)
      throw Error(Code::invalid, "a container needs at least {} of memory", format_bytes(least_memory));
    if (ask.count == 0 || (!ask.place.empty() && ask.size.named.empty())) continue;
    if (const auto reason = scheduler_.refusal(*application.scheduled, ask)) {
      throw Error(Code::unsatisfiable, "{}", *reason);
    }
  }
  if (auto& early = application.attempt.early_asks) {
    const auto key = [](const scheduler::Ask& ask) { return std::tie(ask.priority, ask.size, ask.place); };
    if (asks.size() + early->size() > 16 * max_demands) throw Error(Code::limit, "too many asks before being let in");
    std::erase_if(*early, [&](const auto& old) {
      return std::ranges::any_of(asks, [&](const auto& ask) { return key(ask) == key(old); });
    });
    asks.insert(asks.begin(), early->begin(), early->end());
    check_variety(*application.scheduled, asks);
    return void(*early = std::move(asks));
  }
  if (!asks.empty()) check_variety(*application.scheduled, asks);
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
                       [&](const wire::UserCall& call) { news.user_calls.push_back(call); },
                       [&](const KillRequested&) { news.kill_requested = true; }};
  news.number = application.attempt.events.deliver(max_events_per_reply, [&](const Event& event) {
    std::visit(add, event);
    return news.user_calls.size() < max_unanswered / 8;  // A reply must fit a frame.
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
  require_room(application.record.info.user, size);
  application.journal_size += size;
  weigh(application);
  effects_.batch[journal_key(application.id, journal.size())] = request.entry;
  journal.push_back(request.entry);
}

void Core::finish(const ContainerId& master, const wire::FinishRequest& request, Now now) {
  if (is_latest(master) && applications_.at(master.application).decided()) return;
  auto& application = application_of(master);
  if (request.state < State::SUCCEEDED || request.state > State::KILLED) {
    throw Error(Code::invalid, "an outcome is SUCCEEDED, FAILED or KILLED");
  }
  check_report(request.report);
  application.record.info.report = request.report;
  decide(application, request.state, request.message.substr(0, max_message_size), now);
}

}  // namespace heddle::rm
