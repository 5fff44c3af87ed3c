// Carries calls from containers to their master, over the connection that the master already has to this node.
// So a master needs no port and no certificate, and its containers need not know where it runs.
#pragma once

#include <map>

#include "common/ids.h"
#include "thrift/long_polls.h"
#include "thrift/server.h"
#include "wire/container_types.h"

namespace heddle::nm {

class Relay {
 public:
  /// Adds its three methods to `server`.
  Relay(EventLoop& loop, rpc::Server& server);

  /// Only containers that run on this node may call.
  void admit(const ContainerId& container) { bytes_of_[container.str()]; }
  /// Drops the calls of a container that has ended.
  void forget(const ContainerId& container);

 private:
  using Attempt = std::pair<ApplicationId, std::int32_t>;
  struct Waiting {
    wire::WaitingCall call;
    rpc::Reply<wire::MasterAnswer> reply;
  };

  static Attempt attempt_of(const ContainerId& container) { return {container.application, container.attempt}; }
  wire::WaitingCalls calls_after(const Attempt& attempt, std::int64_t number) const;

  std::map<std::pair<Attempt, std::int64_t>, Waiting> waiting_;
  std::map<std::string, std::size_t> bytes_of_;  ///< What each running container has waiting.
  std::int64_t last_number_;
  rpc::LongPolls<Attempt> masters_;
};

}  // namespace heddle::nm
