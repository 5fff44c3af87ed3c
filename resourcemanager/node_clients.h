// The ResourceManager's own connections to its nodes, made on first use.
#pragma once

#include <map>
#include <string>

#include "resourcemanager/core.h"
#include "thrift/client.h"

namespace heddle::rm {

class NodeClients {
 public:
  NodeClients(EventLoop& loop, const Core& core, std::string token, std::string authority)
      : loop_(loop), core_(core), token_(std::move(token)), authority_(std::move(authority)) {}

  /// Null unless the node is running.
  rpc::Client* find(const std::string& node) {
    const auto* address = core_.live_node(node);
    if (address == nullptr) return nullptr;
    const rpc::Endpoint endpoint{address->address, node, authority_};
    return &clients_.try_emplace({node, address->address}, loop_, endpoint, token_, rpc::Client::Patience::never)
                .first->second;
  }

 private:
  EventLoop& loop_;
  const Core& core_;
  std::string token_;
  std::string authority_;
  std::map<std::pair<std::string, std::string>, rpc::Client> clients_;  ///< By node and address.
};

}  // namespace heddle::rm
