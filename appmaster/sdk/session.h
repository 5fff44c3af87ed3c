// A master's side of master.thrift and container.thrift: it turns calls into requests, and replies into events.
#pragma once

#include <list>
#include <optional>

#include "appmaster/sdk/ask_table.h"
#include "common/event_loop.h"
#include "heddle/master.h"
#include "thrift/client.h"
#include "thrift/container_environment.h"
#include "wire/container_types.h"

namespace heddle::sdk {

/// Master describes the methods.
class Session {
 public:
  explicit Session(Master& master);

  int run();
  void post(std::function<void()> action);
  void after(Duration delay, std::function<void()> action);
  void ask(std::int32_t priority, const Resources& size, const std::string& place, std::int32_t count,
           const AskOptions& options);
  void launch(const Grant& grant, const LaunchSpec& spec);
  void release(const std::string& container);
  void need_nodes(const std::set<std::string>& nodes);
  void report_changed(bool urgent);
  void journal(std::string entry, std::function<void()> stored);
  void finish(wire::ApplicationState::type outcome, const std::string& message);

  const std::vector<wire::StagedFile>& files() const { return files_; }
  const Resources& limit() const { return limit_; }
  const std::vector<wire::Wait>& waits() const { return waits_; }
  const rpc::ContainerEnvironment& environment() const { return environment_; }
  EventLoop& loop() { return loop_; }

 private:
  struct Node {
    rpc::Client client;
    std::int64_t last_call = 0;
    std::int64_t registration = 0;
  };

  int run_outside();
  void register_master();
  void serve();
  void allocate();
  void apply(const wire::AllocateResponse& news);
  Node& node_of(const Grant& grant);
  void take_calls(const std::string& name);
  void deliver(const std::string& name, const wire::WaitingCall& call);
  void deliver(const wire::UserCall& call);
  void send_outcome();
  rpc::Client& resourcemanager();
  rpc::CallOptions within(Duration deadline) const;

  Master& master_;
  bool external_;
  rpc::ContainerEnvironment environment_;
  EventLoop loop_;
  std::optional<rpc::Client> resourcemanager_;
  std::map<std::string, std::unique_ptr<Node>> nodes_;

  std::vector<wire::StagedFile> files_;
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
  bool registered_ = false;
  bool report_due_ = false;
  bool report_refused_ = false;
  std::optional<wire::FinishRequest> outcome_;
  Deferred allocate_;
  Timer report_timer_;
  std::list<Timer> timers_;
  std::vector<std::function<void()>> early_;  ///< Posted before on_registered, which must come first.
};

}  // namespace heddle::sdk
