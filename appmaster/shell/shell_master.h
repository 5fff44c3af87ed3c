// The master of `heddle run`: one command in one container.
#pragma once

#include <string>
#include <vector>

#include "common/resources.h"

namespace heddle::shell {

/// The word after `heddle` that starts this master.
inline constexpr const char* master_command = "internal-shell-master";

struct Task {
  Resources size;
  std::string directory;  ///< Where to start, on a node that has it.
  std::vector<std::string> command;
  std::string label;  ///< That its node must have.

  /// The arguments after master_command, and back.
  std::vector<std::string> to_arguments() const;
  static Task from_arguments(const std::vector<std::string>& arguments);
};

/// Its report has "container" and "node" once the command has a place, and "exit_code" once it has ended.
int run_master(Task task);

}  // namespace heddle::shell
