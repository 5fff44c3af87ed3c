// The containers on one node, from an accepted grant to the removal of their application's files.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "common/config.h"
#include "common/ids.h"
#include "nodemanager/cache/file_cache.h"
#include "nodemanager/isolation/container_process.h"
#include "nodemanager/isolation/folders.h"
#include "nodemanager/logs/service.h"
#include "thrift/container_environment.h"

namespace heddle::nm {

class Containers {
 public:
  struct Options {
    Folders folders;
    Config config;
    NodeTraits traits;
    /// The fields that are the same for every container.
    rpc::ContainerEnvironment node;
    /// Optional. The daemon's own account can reach this socket even where others need the tunnel.
    std::string local_resourcemanager;
  };
  struct Events {
    /// With pid 0 once accepted, and again once the process runs.
    std::function<void(const ContainerId&, pid_t, bool is_master)> on_started;
    std::function<void(const ContainerId&, wire::ContainerExit)> on_ended;
    std::function<void(const ApplicationId&)> on_cleaned;
    /// Optional. All the containers whose end has been reported, or is about to be, though a process outlasts SIGKILL.
    std::function<void(std::vector<std::string>)> on_stuck;
  };

  Containers(EventLoop& loop, rpc::Client& resourcemanager, LogService& logs, Options options, Events events);
  ~Containers() { cgroups_.give_back(); }

  /// The grant must have been checked. Does nothing for a container that was started or stopped before.
  void start(const wire::Grant& grant, const wire::LaunchSpec& spec, std::string token);
  /// Always leads to an exit, unless there has been one.
  void stop(const ContainerId& id);
  /// Starts no more of the application's containers, and removes its files once the last has ended.
  void finish(const ApplicationId& id);
  void forget(const ApplicationId& id) { finished_.erase(id); }
  /// Stops every container and removes every application's files, then calls `done`.
  void clear(std::function<void()> done);
  /// How containers are limited here, such as "cgroup v2".
  std::string isolation() const { return cgroups_.describe(); }

 private:
  struct Container {
    wire::Grant grant;
    wire::LaunchSpec spec;
    UnixAccount user;
    rpc::ContainerEnvironment environment;
    bool stopping = false;
    bool preparing = false;  ///< Its folder is being made, so it cannot end yet.
    std::unique_ptr<ContainerProcess> process;
    Lifetime lifetime;
  };
  struct Application {
    std::set<ContainerId> spent;
    int busy = 0;  ///< Containers, exiting shepherds and removals of folders that are under way.
    bool finishing = false;
    bool cleaning = false;
    std::optional<UnixAccount> user;
    /// Its own, so that a huge tree delays no launch and no other application.
    std::unique_ptr<Workers> removing;
  };

  void report_end(const ContainerId& id, wire::ContainerExit exit);
  void find_user(const ContainerId& id);
  void fetch_files(const ContainerId& id, const UnixAccount& user);
  void prepare(const ContainerId& id);
  void launch(const ContainerId& id);
  void fail(const ContainerId& id, const Error& error);
  void end(const ContainerId& id, wire::ContainerExit exit);
  void remove(const ApplicationId& id, std::string folder, std::function<void()> done);
  CgroupParents cgroups_for(const Container& container);
  void sweep_once();
  void on_over(const ContainerId& id, wire::ContainerExit exit);
  void on_stuck(const ContainerId& id, wire::ContainerExit exit);
  void on_gone(const ContainerId& id, wire::ContainerExit exit);
  void report_stuck() const;
  void one_less_busy(const ApplicationId& id);
  void clean_if_idle(const ApplicationId& id);

  EventLoop& loop_;
  LogService& logs_;
  Options options_;
  Events events_;
  UnixAccount own_;
  CgroupParents cgroups_;
  bool swept_ = false;
  FileCache cache_;
  std::map<ContainerId, Container> containers_;
  std::map<ContainerId, std::unique_ptr<ContainerProcess>> stuck_;
  std::map<ContainerId, std::unique_ptr<ContainerProcess>> exiting_;  ///< Shepherds of containers that have ended.
  std::map<ApplicationId, Application> applications_;
  std::set<ApplicationId> finished_;
  std::function<void()> when_clear_;
  std::int64_t last_folder_ = 0;
  Workers preparing_;
  Workers looking_up_;
  Workers sweeping_;
};

}  // namespace heddle::nm
