// Keeps the logs of a node's containers, and serves them to the ResourceManager.
#pragma once

#include <set>

#include "common/config.h"
#include "nodemanager/log_files.h"
#include "nodemanager/log_writer.h"
#include "thrift/long_polls.h"
#include "thrift/server.h"

namespace heddle::nm {

class LogService {
 public:
  /// Adds its methods to `server`.
  LogService(EventLoop& loop, rpc::Server& server, std::string node, std::string directory, const Config::Logs& limits);

  /// The node has accepted a container. on_ended() follows, whether it starts or not.
  void on_accepted(const ContainerId& id) { running_.insert(id); }
  /// For the shepherd of a container that is about to start.
  LogOptions options_for(const wire::Grant& grant, const wire::LaunchSpec& spec);
  void on_output(const ContainerId& id) { polls_.wake(id); }
  void on_ended(const wire::ContainerExit& exit);
  /// The application has left the cluster's history.
  void forget(const ApplicationId& id);

 private:
  void read_log(const wire::ReadLogRequest& request, const rpc::Reply<wire::LogChunk>& reply, TimePoint until);

  std::string node_;
  LogFiles files_;
  Config::Logs limits_;
  std::set<ContainerId> running_;
  rpc::LongPolls<ContainerId> polls_;
  Workers disk_;
};

}  // namespace heddle::nm
