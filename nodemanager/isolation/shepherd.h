// The small process that stands between a NodeManager and each container's command.
//
// It is the reaper of all the command's descendants, so none can escape it by forking twice or calling setsid, and it
// ends them all when the command exits, when its NodeManager asks, and when its NodeManager dies. It holds them to
// their limits and stores their output. It keeps the daemon's rights, so the user cannot signal it, and reads nothing
// that the user chose.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "common/clock.h"
#include "nodemanager/isolation/cgroup_parents.h"
#include "nodemanager/isolation/command_start.h"
#include "nodemanager/isolation/limits.h"
#include "nodemanager/logs/writer.h"

namespace heddle::nm {

/// The word after `heddle` that starts a shepherd.
inline constexpr const char* shepherd_command = "internal-container";
/// Its socket to the NodeManager. It sends Notices; the end of what it receives is the order to stop.
constexpr int shepherd_control_fd = 3;

struct Notice {
  /// `stuck` is `ended`, except that a process has outlasted SIGKILL. The shepherd exits when that one does.
  enum class Kind : std::uint8_t { started, output, ended, stuck };

  Kind kind = Kind::output;
  std::int32_t pid = 0;
  // The rest is for those two.
  std::int32_t wait_status = 0;
  StartFailure start_failure;
  std::int32_t log_error = 0;
  Usage usage;
  std::uint32_t tail_size = 0;
  std::array<char, LogWriter::tail_size> stderr_tail{};
};

struct ShepherdOptions {
  std::string container;
  std::string role;  ///< Only for `ps`.
  LogOptions log;
  Duration grace{};
  UnixAccount user;  ///< Only its ids are passed on.
  mode_t umask = 0;
  Limits limits;
  CgroupParents cgroups;

  /// The arguments after shepherd_command, and back.
  std::vector<std::string> to_arguments() const;
  static ShepherdOptions from_arguments(const std::vector<std::string>& arguments);
};

/// A command of Heddle's own is passed to `run_own` in a forked child, which saves loading the binary again.
int run_shepherd(const ShepherdOptions& options, const RunOwn& run_own);

}  // namespace heddle::nm
