// The ResourceManager: serves clients, masters and nodes on one loop, around the Core that decides.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/config.h"
#include "common/event_loop.h"
#include "thrift/certificates.h"

namespace heddle::rm {

struct Options {
  Config config;
  /// Holds its staged files and its state.
  std::string directory;
  std::string socket;
  /// Otherwise its state is in memory alone.
  bool durable = true;
  std::string secret;
  /// The time in its application ids, unless its state has a later one.
  std::int64_t start_millis = wall_millis();

  struct Tcp {
    std::string address;
    rpc::KeyPair keys;
    std::string authority;  ///< The CA's file.
  };
  std::optional<Tcp> tcp;
};

/// Where a cluster's folder has its ResourceManager's socket, as a path and as an address.
std::string socket_in(const std::string& directory);
std::string local_address(const std::string& directory);

class ResourceManager {
 public:
  /// Listens on return, and serves while `loop` runs.
  ResourceManager(EventLoop& loop, Options options);
  ~ResourceManager();

  const std::string& tcp_address() const;

 private:
  class Shell;
  std::unique_ptr<Shell> shell_;
};

}  // namespace heddle::rm
