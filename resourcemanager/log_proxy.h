// Logs stay on their nodes. Clients talk only to the ResourceManager, which asks the nodes for them.
#pragma once

#include <map>
#include <string>

#include "resourcemanager/core.h"
#include "thrift/client.h"
#include "thrift/server.h"

namespace heddle::rm {

class LogProxy {
 public:
  LogProxy(EventLoop& loop, const Core& core, std::string token, std::string authority)
      : loop_(loop), core_(core), token_(std::move(token)), authority_(std::move(authority)) {}

  void list(const ApplicationId& id, const rpc::Reply<wire::LogListing>& reply);
  void read(const wire::ReadLogRequest& request, const rpc::Reply<wire::LogChunk>& reply);

 private:
  /// Null unless the node is running.
  rpc::Client* client_of(const std::string& node);

  EventLoop& loop_;
  const Core& core_;
  std::string token_;
  std::string authority_;
  std::map<std::pair<std::string, std::string>, rpc::Client> clients_;  ///< By node and address.
};

}  // namespace heddle::rm
