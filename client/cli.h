#pragma once

#include <string>
#include <vector>

namespace heddle::client {

/// Reads a command line, from argv[0] on, and runs it. Returns the exit code, or throws.
int run_cli(const std::vector<std::string>& arguments);

}  // namespace heddle::client
