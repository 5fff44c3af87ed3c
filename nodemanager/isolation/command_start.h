// What a shepherd's child does to become a container's command.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/accounts.h"
#include "common/files.h"

namespace heddle::nm {

/// Holds the encoded LaunchSpec. All of that is the user's choice, so it is read only with the user's rights.
constexpr int launch_spec_fd = 4;

/// Runs one of Heddle's own commands in this process, and returns its exit code.
using RunOwn = std::function<int(const std::vector<std::string>&)>;

/// What the child writes to `report` if the command does not start. Otherwise it only closes it.
struct StartFailure {
  enum class Step : std::uint8_t { none, set_up, become_user, enter_folder, execute };

  Step step = Step::none;
  std::int32_t error = 0;
};

struct CommandStart {
  UnixAccount user;
  mode_t umask = 0;
  Fd out;
  Fd err;
  Fd report;
};

/// Executes the command, or returns the exit code of `run_own`. No descriptor above 2 stays open.
int start_command(CommandStart start, const RunOwn& run_own);

}  // namespace heddle::nm
