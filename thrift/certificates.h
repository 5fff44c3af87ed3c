// A cluster's own certificate authority.
#pragma once

#include <string>

namespace heddle::rpc {

/// The name in the ResourceManager's certificate. A node's holds the node's name, which can never be this one.
inline constexpr const char* resourcemanager_name = "resourcemanager";

/// In PEM.
struct KeyPair {
  std::string certificate;
  std::string private_key;
};

KeyPair make_authority();
/// A server certificate. Clients check `name`, never the address, so a daemon may move.
KeyPair issue_certificate(const KeyPair& authority, const std::string& name);

}  // namespace heddle::rpc
