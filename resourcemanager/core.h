// The ResourceManager's decisions: events and the time come in, and records to store and peers to wake come out.
// No socket, clock, lock or random source. The shell stores the records before it lets any reply leave.
//
// core_clients.cpp, core_masters.cpp and core_nodes.cpp take each protocol's events, core_queues.cpp those about
// queues and core_drains.cpp those about closing nodes; core.cpp has what they share.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "common/config.h"
#include "common/deadlines.h"
#include "common/ids.h"
#include "resourcemanager/devices.h"
#include "resourcemanager/history.h"
#include "resourcemanager/outbox.h"
#include "resourcemanager/scheduler/scheduler.h"
#include "resourcemanager/store/store.h"
#include "wire/client_types.h"
#include "wire/master_types.h"
#include "wire/node_types.h"
#include "wire/state_types.h"

namespace heddle::rm {

struct Now {
  TimePoint steady;
  std::int64_t wall_millis = 0;
};

struct Effects {
  Batch batch;
  /// To store after `batch`. No reply waits for it, since a crash that loses it loses only a count of use.
  Batch bookkeeping;
  std::set<std::string> nodes_with_commands;
  std::set<ApplicationId> masters_with_news;
  std::set<ApplicationId> changed_applications;
  bool nodes_changed = false;
  /// These need their staged files no longer.
  std::vector<ApplicationId> unstaged;
  /// Answers from masters, or word that none will come, by the numbers that ask_master() gave.
  std::vector<wire::AnswerCallRequest> answers;
  /// Lines for the daemon's log.
  std::vector<std::string> notes;
};

class Core {
 public:
  /// The first application id carries `now`, or a later time if that would repeat an earlier run's.
  Core(Config config, std::string secret, const Snapshot& snapshot, Now now);

  /// Expires what is due and runs the scheduler. Call it once after a round of events, and at next_deadline().
  void advance(Now now);
  TimePoint next_deadline() const;
  Effects take_effects() { return std::exchange(effects_, {}); }
  Batch take_batch() { return std::exchange(effects_.batch, {}); }

  // Clients. Here and below, a refusal is thrown as an Error and changes nothing.
  wire::NewApplication new_application(const std::string& user, Now now);
  /// Requires an id that `user` was given and has not yet submitted, and keeps it from lapsing.
  void keep_reserved(const ApplicationId& id, const std::string& user, Now now);
  /// Lets such an id lapse now. Does nothing for any other.
  void abandon(const ApplicationId& id, const std::string& user);
  void submit(const wire::Submission& submission, const Account& account, Now now);
  void kill(const ApplicationId& id, const Account& account, Now now);
  /// Reads an id, or "last". Requires that the account is its owner, or an admin of its queue or the cluster.
  ApplicationId find(const std::string& typed, const Account& account, std::string_view verb = "see") const;
  wire::MasterCredentials attach_master(const ApplicationId& id, const Account& account) const;
  /// Returns the number that its answer will have.
  std::int64_t ask_master(const ApplicationId& id, const wire::MasterCall& call, const Account& account);
  /// Lets submissions come after an application that runs elsewhere, until its outcome is told.
  void expect_foreign(const ApplicationId& id) { foreign_[id]; }
  void foreign_ended(const ApplicationId& id, wire::ApplicationState::type outcome) {
    ended_.emplace_back(id, *(foreign_[id] = outcome));
  }
  bool knows(const ApplicationId& id) const { return applications_.contains(id); }
  wire::ApplicationInfo describe(const ApplicationId& id, Now now) const;
  /// Whether a client that has seen `version` should wait no longer.
  bool differs(const ApplicationId& id, std::int64_t version) const;
  wire::ApplicationList list_applications(const wire::ListApplicationsRequest& request, const Account& account,
                                          Now now) const;
  wire::NodeList list_nodes() const;
  const wire::StoredApplication& record(const ApplicationId& id) const;
  /// Null unless the node is running.
  const wire::NodeAddress* live_node(const std::string& name) const;
  /// What the ResourceManager shows a live node.
  std::string token_for(const std::string& node) const;
  const Config& config() const { return config_; }
  std::vector<ApplicationId> unfinished() const;

  // Queues.
  const Policy& policy() const { return scheduler_.policy(); }
  void reload(const wire::ReloadRequest& request, const Account& account);
  void move(const ApplicationId& id, const wire::MoveRequest& request, const Account& account, Now now);
  wire::QueueList list_queues(Now now) const;
  wire::Explanation explain(const ApplicationId& id, Now now) const;

  // Masters, each known by its container.
  /// Whether it is its application's latest master, running or not.
  bool is_latest(const ContainerId& master) const;
  /// Whether a master has a connection. Only an external one is judged by that.
  void set_connected(const ContainerId& master, bool connected, Now now);
  wire::MasterRegistration register_master(const ContainerId& master, Now now);
  void allocate(const ContainerId& master, const wire::AllocateRequest& request);
  wire::AllocateResponse news_for(const ContainerId& master, Now now) const;
  bool has_news(const ContainerId& master) const;
  void answer_user(const ContainerId& master, const wire::AnswerCallRequest& answer);
  void append_journal(const ContainerId& master, const wire::JournalRequest& request);
  void finish(const ContainerId& master, const wire::FinishRequest& request, Now now);

  // Nodes.
  wire::NodeRegistration register_node(const wire::NodeRegistrationRequest& request, Now now);
  void sync_node(const std::string& name, const wire::SyncRequest& request, Now now);
  wire::SyncResponse commands_for(const std::string& name, std::int64_t registration) const;
  bool has_commands(const std::string& name, std::int64_t registration) const;

  // Closing nodes.
  wire::ClusterInfo cluster_info() const;
  bool knows_node(const std::string& name) const { return nodes_.contains(name); }
  bool knows_resource(const std::string& name) const { return scheduler_.names().find(name) >= 0; }
  /// Lists it as lost until it registers.
  void remember_node(const std::string& name);
  wire::NodeInfo describe_node(const std::string& name) const;
  /// Returns whether that changes anything.
  bool drain(const std::string& name, Duration timeout, Now now);
  void resume(const std::string& name);
  void remove_node(const std::string& name, Now now);

 private:
  struct LostNode {
    std::string name;
  };
  struct KillRequested {};
  struct Yield {
    std::string container;
  };
  using Event = std::variant<wire::Grant, wire::ContainerExit, LostNode, KillRequested, Yield, wire::UserCall>;

  struct Node;
  struct Container {
    scheduler::Container* scheduled = nullptr;
    Node* node = nullptr;
    Devices devices;
    bool started = false;
    /// Set once its node has been told to stop it. Its room is free only when the node says that it is gone.
    std::optional<wire::ExitReason::type> stopping;
  };

  struct Attempt {
    std::optional<ContainerId> master;
    bool registered = false;
    bool displaced = false;
    std::int64_t containers_granted = 0;
    std::int64_t newest_call = 0;
    Outbox<Event> events;
    std::set<std::int64_t> unanswered;  ///< Users' calls.
    std::set<std::string> needed_nodes;
    /// The number of the last exit on each node. Until the master has seen it, it cannot have said what it needs.
    std::map<const Node*, std::int64_t> last_exits;
    /// An external master's, until its application is let in.
    std::optional<std::vector<scheduler::Ask>> early_asks;
  };

  struct Application {
    ApplicationId id;
    wire::StoredApplication record;
    /// What clients see. The record has the outcome from the moment that it is decided.
    wire::ApplicationState::type state = wire::ApplicationState::ACCEPTED;
    Attempt attempt;
    std::vector<std::string> journal;
    std::size_t journal_size = 0;
    std::size_t submitted_size = 0;
    std::size_t call_bytes = 0;       ///< Of users' calls that its master may not have seen.
    std::int64_t weight = 0;          ///< The memory that is counted against its user while it has not ended.
    std::set<ApplicationId> awaited;  ///< Those that must succeed first.
    scheduler::Application* scheduled = nullptr;  ///< Until it has finished.
    std::map<ContainerId, Container> containers;
    std::set<std::string> nodes_to_clean;
    /// The record's usage runs up to this time, and it has held this much since.
    TimePoint metered_at;
    std::int64_t metered_millicores = 0;
    std::int64_t metered_memory = 0;

    bool is_external() const { return record.submission.external_master; }
    bool decided() const { return state >= wire::ApplicationState::FINISHING; }
    bool finished() const { return state > wire::ApplicationState::FINISHING; }
  };

  struct Stop {
    std::string container;
  };
  struct Finished {
    std::string application;
  };
  struct Forgotten {
    std::string application;
  };
  struct Key {
    std::string application;
  };
  using Command = std::variant<Key, wire::MasterLaunch, Stop, Finished, Forgotten>;

  struct Node {
    wire::NodeRegistrationRequest offer;
    std::int64_t registration = 0;
    bool live = true;
    scheduler::Node* scheduled = nullptr;  ///< While it is live.
    Devices free_devices;
    Outbox<Command> commands;
    std::string key;
  };

  // core.cpp
  void recover(const Snapshot& snapshot, Now now);
  void admit(Application& application);
  void start_attempt(Application& application);
  void grant(const scheduler::Grant& decision, Now now);
  static ContainerId id_of(const scheduler::Container& container);
  /// Null once it has ended.
  Container* find_container(const ContainerId& id);
  void expire_grants(Now now);
  void stop_container(const ContainerId& id, wire::ExitReason::type reason);
  void container_ended(const ContainerId& id, wire::ContainerExit exit, Now now);
  void master_ended(Application& application, const wire::ContainerExit& exit, Now now);
  void application_due(Application& application, Now now);
  void decide(Application& application, wire::ApplicationState::type outcome, std::string message, Now now);
  void complete_if_clean(Application& application);
  void release_followers(Now now);
  void trim_history();
  void tell(Application& application, Event event);
  void command(const std::string& node, Command command);
  void changed(Application& application);
  /// Returns the size of its record.
  static std::size_t save(const Application& application, Batch& batch);
  void save(const Application& application) { save(application, effects_.batch); }
  std::int64_t allowed_attempts(const Application& application) const;
  static scheduler::ApplicationSpec spec_of(const wire::StoredApplication& record);
  /// A process needs some memory to exist, so nodes allow every container this much.
  static constexpr std::int64_t least_memory = 16 * mib;
  /// How long a master has to act on a kill.
  static Duration kill_grace(const Application& application);

  static std::string journal_key(const ApplicationId& id, std::size_t index);
  // core_clients.cpp
  wire::ApplicationInfo describe(const Application& application, bool with_report, Now now) const;
  void check_user(const wire::Submission& submission, const Account& account) const;
  void require_room(const std::string& user, std::size_t bytes) const;
  /// Counts what it holds now against its user.
  void weigh(Application& application);
  void count_against(const std::string& user, std::int64_t applications, std::int64_t bytes);
  // core_queues.cpp
  void recover_queues(const Snapshot& snapshot);
  bool may_control(const Application& application, const Account& account) const;
  void require_control(const Application& application, const Account& account, std::string_view verb) const;
  static void check_priority(std::int32_t priority);
  static wire::Usage usage_of(const Application& application, TimePoint now);
  static void meter(Application& application, Now now);
  void bill(Application& application);
  wire::Resources to_wire(const scheduler::Vector& amounts) const;
  std::vector<wire::Wait> waits_of(const Application& application, bool thorough, TimePoint now) const;
  // core_masters.cpp
  bool is_current(const ContainerId& master) const;
  Application& application_of(const ContainerId& master);
  void set_asks(Application& application, const wire::AllocateRequest& request);
  void let_in(Application& application);
  void end_external_master(Application& application, const std::string& how, Now now);
  void forget_user_calls(Application& application);
  // core_nodes.cpp
  void container_started(const ContainerId& id, std::int32_t pid, Now now);
  void lose_node(const std::string& name, const std::string& why, Now now);
  const Node* current_node(const std::string& name, std::int64_t registration) const;
  static std::set<ContainerId> containers_on(const Node& node);
  // core_drains.cpp
  void recover_drains(const Snapshot& snapshot, Now now);
  void open_or_close(Node& node);
  void cut_drain_short(const std::string& name);
  static bool needs(const Application& application, const Node& node);
  void blame_closed_nodes(std::vector<wire::Wait>& waits, const Application& application, bool thorough) const;

  Config config_;
  std::string secret_;
  std::int64_t cluster_epoch_ = 0;
  std::int64_t last_application_ = 0;
  /// Registrations and versions count up from the store's epoch in their high bits, so no restart repeats one.
  std::int64_t last_registration_;
  std::int64_t last_version_;
  std::int64_t last_user_call_ = 0;

  scheduler::Scheduler scheduler_;
  std::map<ApplicationId, std::string> reserved_;  ///< Ids handed out, and to whom.
  std::map<ApplicationId, Application> applications_;
  std::set<ApplicationId> unfinished_;
  History history_;
  /// For an application that has not ended, those that wait for it; and the ends that those have yet to hear of.
  std::map<ApplicationId, std::set<ApplicationId>> followers_;
  std::vector<std::pair<ApplicationId, wire::ApplicationState::type>> ended_;
  std::map<ApplicationId, std::optional<wire::ApplicationState::type>> foreign_;
  /// By user: ids that are reserved or have not ended, and the memory that those hold.
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> pending_;
  std::unordered_map<std::string, Node> nodes_;
  /// When each runs out of time, by the wall clock, or 0. A drain outlasts restarts of its node.
  std::map<std::string, std::int64_t> drains_;
  std::set<std::string> cut_short_;     ///< Drains whose time has run out.
  std::set<std::string> closed_nodes_;  ///< Live ones that are draining or unhealthy.
  /// By queue and user, what has been billed.
  std::map<std::string, std::map<std::string, wire::Usage>> ledger_;

  Deadlines<ApplicationId> application_deadlines_;
  std::deque<std::pair<TimePoint, ContainerId>> grant_deadlines_;  ///< All grants live equally long.
  Deadlines<std::string> node_deadlines_;
  Deadlines<std::string> drain_deadlines_;
  Effects effects_;
};

}  // namespace heddle::rm
