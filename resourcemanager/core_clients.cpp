#include <algorithm>

#include "common/units.h"
#include "resourcemanager/core.h"
#include "resourcemanager/waits.h"
#include "thrift/codec.h"
#include "thrift/launch_spec.h"

namespace heddle::rm {
namespace {

using State = wire::ApplicationState;

constexpr Duration reservation_lifetime = 10min;
constexpr std::size_t max_submission_size = 2 * mib;
constexpr std::size_t max_name_size = 1000;
constexpr std::int32_t max_listed = 10'000;

void check_submission(const wire::Submission& submission) {
  if (rpc::encode(submission).size() > max_submission_size) {
    throw Error(Code::limit, "the submission is larger than {}. Put large data in a shipped file.",
                format_bytes(max_submission_size));
  }
  if (submission.name.size() + submission.type.size() > max_name_size) {
    throw Error(Code::limit, "the application's name is longer than {} bytes.", max_name_size);
  }
  constexpr std::size_t max_sizes = 64;
  if (submission.container_sizes.size() > max_sizes) {
    throw Error(Code::limit, "a submission may declare only {} sizes of container.", max_sizes);
  }
  rpc::check_launch_spec(submission.master);
  rpc::check_files(submission.files);
}

}  // namespace

wire::NewApplication Core::new_application(const std::string& user, Now now) {
  const ApplicationId id{cluster_epoch_, ++last_application_};
  reserved_.emplace(id, user);
  keep_reserved(id, user, now);
  wire::NewApplication reply;
  reply.application_id = id.str();
  reply.cluster = cluster_info();
  return reply;
}

void Core::keep_reserved(const ApplicationId& id, const std::string& user, Now now) {
  const auto reservation = reserved_.find(id);
  if (reservation == reserved_.end() || reservation->second != user) {
    throw Error(Code::not_found, "{} is not an id that you were just given. Submit the job again.", id.str());
  }
  application_deadlines_.set(id, now.steady + reservation_lifetime);
}

void Core::abandon(const ApplicationId& id, const std::string& user) {
  const auto reservation = reserved_.find(id);
  if (reservation != reserved_.end() && reservation->second == user) application_deadlines_.set(id, TimePoint::min());
}

void Core::submit(const wire::Submission& submission, const Account& account, Now now) {
  const auto id = ApplicationId::parse(submission.application_id);
  if (knows(id) && record(id).info.user == account.name) return;
  keep_reserved(id, account.name, now);
  check_submission(submission);
  check_priority(submission.priority);
  Application submitted{id};
  submitted.record.submission = submission;
  auto& info = submitted.record.info;
  info.id = id.str();
  info.name = submission.name;
  info.type = submission.type;
  info.user = account.name;
  info.report.json = submission.report.json;
  info.queue = policy().queue_for(account, submission.queue).name;
  info.priority = submission.priority;
  info.submitted_at = now.wall_millis;
  if (const auto reason = scheduler_.refusal(spec_of(submitted.record)))
    throw Error(Code::unsatisfiable, "{}", *reason);

  reserved_.erase(id);
  application_deadlines_.clear(id);
  effects_.notes.push_back(fmt::format("{} submitted by {} to {}: {}", info.id, info.user, info.queue, info.name));
  admit(applications_.emplace(id, std::move(submitted)).first->second);
}

void Core::kill(const ApplicationId& id, const Account& account, Now now) {
  auto& application = applications_.at(id);
  require_control(application, account, "kill");
  if (application.decided() || std::exchange(application.record.kill_requested, true)) return;
  application.record.info.message = "killed by " + account.name;
  if (!application.attempt.master) return decide(application, State::KILLED, "", now);
  tell(application, KillRequested());
  application_deadlines_.set(id, now.steady + kill_grace);
  changed(application);
  save(application);
}

ApplicationId Core::find(const std::string& typed, const std::string& user) const {
  if (typed != "last") {
    const auto id = ApplicationId::parse(typed);
    record(id);
    return id;
  }
  const auto newest = std::find_if(applications_.rbegin(), applications_.rend(),
                                   [&](const auto& entry) { return entry.second.record.info.user == user; });
  if (newest == applications_.rend()) throw Error(Code::not_found, "{} has submitted no application here.", user);
  return newest->first;
}

const wire::StoredApplication& Core::record(const ApplicationId& id) const {
  const auto application = applications_.find(id);
  if (application != applications_.end()) return application->second.record;
  throw Error(Code::not_found, "there is no {} here. See `heddle app list`.", id.str());
}

bool Core::differs(const ApplicationId& id, std::int64_t version) const {
  return !unfinished_.contains(id) || record(id).info.version != version;
}

std::vector<ApplicationId> Core::unfinished() const { return {unfinished_.begin(), unfinished_.end()}; }

wire::ApplicationInfo Core::describe(const ApplicationId& id, Now now) const {
  record(id);
  return describe(applications_.at(id), true, now);
}

wire::ApplicationInfo Core::describe(const Application& application, bool with_report, Now now) const {
  auto info = application.record.info;
  if (!with_report) info.report.json = std::string();
  info.state = application.state;
  if (application.scheduled != nullptr) info.used = to_wire(application.scheduled->used);
  info.usage = usage_of(application, now.steady);
  info.containers = static_cast<std::int32_t>(application.containers.size());
  if (application.finished()) info.master_pid = 0;
  if (auto waits = waits_of(application, false, now.steady); !waits.empty()) {
    put_into_words(waits.front(), policy());
    info.__set_wait(waits.front());
    // One that has containers besides its master is getting on, whatever more it would like.
    if (info.message.empty() && info.containers <= 1) info.message = info.wait.message;
  }
  return info;
}

wire::ApplicationList Core::list_applications(const wire::ListApplicationsRequest& request, Now now) const {
  const std::size_t limit = request.limit > 0 ? std::min(request.limit, max_listed) : max_listed;
  wire::ApplicationList list;
  auto& listed = list.applications;
  if (request.unfinished_only) {
    for (auto id = unfinished_.rbegin(); id != unfinished_.rend() && listed.size() < limit; ++id) {
      listed.push_back(describe(applications_.at(*id), false, now));
    }
  } else {
    for (auto entry = applications_.rbegin(); entry != applications_.rend() && listed.size() < limit; ++entry) {
      listed.push_back(describe(entry->second, false, now));
    }
  }
  constexpr std::size_t listed_message_size = 200;
  for (auto& info : listed)
    info.message.resize(std::min({info.message.size(), info.message.find('\n'), listed_message_size}));
  std::ranges::reverse(listed);
  return list;
}

wire::NodeList Core::list_nodes() const {
  wire::NodeList list;
  for (const auto& [name, node] : nodes_) {
    auto& info = list.nodes.emplace_back();
    info.node = node.offer.node;
    info.state = node.live ? wire::NodeState::RUNNING : wire::NodeState::LOST;
    info.capacity = node.offer.capacity;
    info.labels = node.offer.labels;
    if (!node.live) continue;
    info.used = to_wire(node.scheduled->used);
    info.containers = static_cast<std::int32_t>(std::ssize(node.scheduled->containers) - node.scheduled->holds);
  }
  std::ranges::sort(list.nodes, {}, [](const wire::NodeInfo& info) -> const std::string& { return info.node.name; });
  return list;
}

}  // namespace heddle::rm
