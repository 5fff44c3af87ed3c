// The NodeManager: runs containers for the ResourceManager and for masters, and serves their logs and shuffle files.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/config.h"
#include "common/event_loop.h"
#include "common/resources.h"
#include "thrift/transport.h"

namespace heddle::nm {

struct Options {
  std::string name;
  Resources capacity;
  Config config;
  /// Holds its sockets and its containers' files.
  std::string directory;
  std::string log_directory;

  rpc::Endpoint resourcemanager;
  std::string token;
  /// How the masters on this node reach the ResourceManager.
  std::string resourcemanager_for_masters;

  struct Tcp {
    std::string host;
    rpc::KeyPair keys;
  };
  /// Absent in an embedded cluster, which has one node and only Unix sockets.
  std::optional<Tcp> tcp;

  /// Optional. Called each time that it has registered.
  std::function<void()> on_joined;
  NodeTraits traits;
};

class NodeManager {
 public:
  /// Registers and serves while `loop` runs.
  NodeManager(EventLoop& loop, Options options);
  ~NodeManager();

  /// Ends every container, removes their files, tells the ResourceManager, and calls `done`.
  void shut_down(std::function<void()> done);

 private:
  class Shell;
  std::unique_ptr<Shell> shell_;
};

}  // namespace heddle::nm
