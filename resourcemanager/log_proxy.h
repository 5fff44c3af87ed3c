// Logs stay on their nodes. Clients talk only to the ResourceManager, which asks the nodes for them.
#pragma once

#include <functional>
#include <string>

#include "resourcemanager/core.h"
#include "resourcemanager/node_clients.h"
#include "thrift/server.h"
#include "wire/logs.h"

namespace heddle::rm {

class LogProxy {
 public:
  LogProxy(const Core& core, NodeClients& nodes) : core_(core), nodes_(nodes) {}

  /// Reads an id, or "last". Throws unless the caller may see that application's logs.
  using Authorize = std::function<ApplicationId(const rpc::Identity& caller, const std::string& typed)>;
  void serve(rpc::Server& server, const Authorize& authorize);

 private:
  void list(const ApplicationId& id, const rpc::Reply<wire::LogListing>& reply);
  void read(const wire::ReadLogRequest& request, const rpc::Reply<wire::LogChunk>& reply);

  const Core& core_;
  NodeClients& nodes_;
};

}  // namespace heddle::rm
