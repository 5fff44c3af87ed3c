// A node's TLS identity. Its key never leaves this process, and the ResourceManager certifies it for a few days.
#pragma once

#include <optional>

#include "thrift/client.h"
#include "thrift/renewal.h"
#include "wire/node_types.h"

namespace heddle::nm {

class NodeCertificate {
 public:
  /// Runs the loop until it has the first, however long the ResourceManager is away. Throws if it is refused.
  NodeCertificate(EventLoop& loop, rpc::Endpoint resourcemanager, std::string token);

  const rpc::ServerKeys& keys() const { return keys_; }
  /// The cluster's, which came with it.
  const std::string& config() const { return config_; }

 private:
  void renew();

  EventLoop& loop_;
  rpc::Endpoint resourcemanager_;
  std::string token_;
  std::optional<rpc::Client> client_;  ///< While it is asking.
  rpc::ServerKeys keys_;
  std::string config_;
  rpc::Renewal renewal_;
};

}  // namespace heddle::nm
