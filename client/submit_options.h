#pragma once

#include <string>
#include <vector>

namespace heddle::client {

/// What every submitting command takes.
struct SubmitOptions {
  std::string cluster;  ///< Its folder, or empty for an embedded one.
  std::string config;   ///< For an embedded one.
  std::string queue;
  std::string name;
  int priority = 0;
  std::vector<std::string> after;
  bool detach = false;
  bool quiet = false;
};

/// Thrown to end a command that a signal has stopped.
struct Interrupted {
  int exit_code;
};

}  // namespace heddle::client
