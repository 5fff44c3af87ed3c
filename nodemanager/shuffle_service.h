// Serves the files in each application's shuffle folder to that application's containers. It has a thread of its own,
// so that bulk transfers never delay control calls, and it knows nothing of what the files hold.
#pragma once

#include <string>
#include <thread>

#include "common/event_loop.h"
#include "thrift/server.h"

namespace heddle::nm {

class ShuffleService {
 public:
  /// An application's folder is `prefix` and its id. Listen on server() before start().
  ShuffleService(std::string prefix, rpc::Server::Authenticate authenticate);
  ~ShuffleService();

  rpc::Server& server() { return server_; }
  void start();

 private:
  std::string prefix_;
  EventLoop loop_;
  rpc::Server server_;
  std::thread thread_;
};

}  // namespace heddle::nm
