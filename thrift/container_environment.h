// What a NodeManager tells every container through its environment.
#pragma once

#include <string>

#include "common/process.h"
#include "common/resources.h"
#include "thrift/transport.h"

namespace heddle::rpc {

struct ContainerEnvironment {
  std::string container_id;
  std::string token;
  std::string node_name;
  std::string node_address;             ///< Of its own node, on a Unix socket.
  std::string shuffle_address;          ///< Likewise.
  std::string tunnel_address;           ///< Likewise; empty on an embedded cluster.
  std::string resourcemanager_address;  ///< For masters.
  std::string authority;                ///< The file of the cluster's CA.
  std::string scratch_directory;        ///< Its own, and removed with it.
  std::string files_directory;          ///< Where its shipped files appear; its usual working directory.
  std::string shuffle_directory;        ///< Its application's on this node; served to the application's containers.
  Resources size;
  /// The cluster lives inside one command, so no other master can follow once it stops.
  bool embedded = false;

  /// Throws Code::invalid outside a container.
  static ContainerEnvironment read();
  void write(Environment& environment) const;
  /// Removes what would let a program act as the container.
  static void remove_secrets(Environment& environment);

  /// The way to a node's two services: the Unix socket for this container's own node, else TLS. Calls go through its
  /// own node's tunnel, which spares it the milliseconds that OpenSSL takes to start. Bulk data goes directly.
  Endpoint control_endpoint(const std::string& node, const std::string& address) const;
  Endpoint shuffle_endpoint(const std::string& node, const std::string& address, bool bulk = true) const;
};

}  // namespace heddle::rpc
