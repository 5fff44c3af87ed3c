// The commands about sharing a cluster. Each returns the exit code, or throws.
#pragma once

#include <optional>
#include <string>

#include "common/clock.h"

namespace heddle::client {

struct QueueCommand {
  std::string cluster;
  std::string id = "last";
  std::string queue;
  std::optional<int> priority;
  std::string file;
  Duration interval = 1s;
  bool once = false;
  bool json = false;
};
int list_queues(const QueueCommand& command);
int show_queue(const QueueCommand& command);
int reload_queues(const QueueCommand& command);
int show_top(const QueueCommand& command);
int explain_application(const QueueCommand& command);
int move_application(const QueueCommand& command);

}  // namespace heddle::client
