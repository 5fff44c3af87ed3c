// For a process that stands between a container and its command.
#pragma once

#include <sys/resource.h>

#include <csignal>

#include "common/process.h"

namespace heddle::sdk {

/// Dies of the signal that killed the command, with no core dump. Otherwise returns its exit code.
inline int end_as(ExitStatus status) {
  if (status.signal == 0) return status.code;
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::signal(status.signal, SIG_DFL);
  std::raise(status.signal);
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, status.signal);
  ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
  return status.shell_code();
}

}  // namespace heddle::sdk
