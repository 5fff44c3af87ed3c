// The ApplicationMaster SDK. A framework derives from Master, overrides the events that it cares about, and calls
// run(). Numbering, replay and reconnecting are hidden; every event arrives once, on the thread that called run().
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "appmaster/sdk/ask_table.h"
#include "common/event_loop.h"
#include "thrift/client.h"
#include "thrift/container_environment.h"
#include "wire/container_types.h"
#include "wire/master_types.h"

namespace heddle::sdk {

class Master {
 public:
  /// Throws outside a container.
  Master();
  virtual ~Master();

  /// Returns once the outcome is stored, or the master has been told to stop. An Error that an event throws fails
  /// the application with its message.
  int run();

 protected:
  /// Sends the body of the answer to a container's call.
  using Answer = std::function<void(std::string body)>;

  virtual void on_registered(const wire::MasterRegistration& registration) = 0;
  /// Launch it or release it.
  virtual void on_granted(const wire::Grant& grant) = 0;
  /// Every grant ends in exactly one exit.
  virtual void on_exit(const wire::ContainerExit& exit) = 0;
  /// Its node has accepted the container.
  virtual void on_launched(const std::string& /*container*/) {}
  virtual void on_node_lost(const std::string& /*node*/) {}
  /// Another tenant is owed this container's room. Release it soon, or it will be killed.
  virtual void on_yield(const std::string& /*container*/) {}
  /// A container has used call_master. The answer may be kept and sent later.
  virtual void on_call(const std::string& container, const wire::MasterCall& call, const Answer& answer);
  /// A user has killed the application: clean up and finish.
  virtual void on_kill() { finish(wire::ApplicationState::KILLED, ""); }
  /// The application is ending without having called finish(): an event threw, or its embedded cluster is going.
  virtual void on_abort() {}
  /// Called when a report is due, and for the last one.
  virtual wire::Report report() const = 0;

  /// Sets how many more containers of this priority and size are wanted; each grant lowers it by one.
  void ask(std::int32_t priority, const Resources& size, std::int32_t count, const AskOptions& options = {});
  /// Sets how many of them would best run on this host or rack.
  void ask(std::int32_t priority, const Resources& size, std::int32_t count, const std::string& place);
  void launch(const wire::Grant& grant, const wire::LaunchSpec& spec);
  void release(const std::string& container);
  /// Says which nodes hold shuffle files that it still needs. A drain of one waits until it does not.
  void need_nodes(const std::set<std::string>& nodes);
  /// Reports are sent at most ten times a second, unless `urgent`.
  void report_changed(bool urgent = false);
  /// Calls `stored` once a successor would see the entry. A master that has been replaced never gets that far.
  void journal(std::string entry, std::function<void()> stored);
  /// No event follows this.
  void finish(wire::ApplicationState::type outcome, const std::string& message);

  /// This master's environment without what belongs to its own container: a start for its containers'.
  static Environment inherited_environment();
  /// The most that the application could hold now, as of the last news.
  const Resources& limit() const { return limit_; }
  /// Why its unmet asks wait, as of the last news that brought no grant.
  const std::vector<wire::Wait>& waits() const { return waits_; }
  const rpc::ContainerEnvironment& environment() const { return environment_; }
  EventLoop& loop() { return loop_; }

 private:
  struct Node {
    rpc::Client client;
    std::int64_t last_call = 0;
    std::int64_t registration = 0;
  };

  void allocate();
  void apply(const wire::AllocateResponse& news);
  Node& node_of(const wire::Grant& grant);
  void take_calls(const std::string& name);
  void deliver(const std::string& name, const wire::WaitingCall& call);

  rpc::ContainerEnvironment environment_;
  EventLoop loop_;
  rpc::Client resourcemanager_;
  std::map<std::string, std::unique_ptr<Node>> nodes_;

  AskTable asks_;
  std::set<std::string> held_;       ///< Containers that have not exited.
  std::set<std::string> releasing_;  ///< Until a call that carried them is answered.
  std::map<std::string, std::string> launch_failures_;
  std::set<std::string> needed_nodes_;
  std::int64_t last_call_ = 0;
  std::int64_t applied_ = 0;
  std::int64_t journal_size_ = 0;
  Resources limit_;
  std::vector<wire::Wait> waits_;
  bool report_due_ = false;
  bool finishing_ = false;
  Deferred allocate_;
  Timer report_timer_;
};

}  // namespace heddle::sdk
