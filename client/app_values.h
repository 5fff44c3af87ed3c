// The kinds of value that app.yaml has in several places.
#pragma once

#include <string>
#include <vector>

#include "common/process.h"
#include "common/resources.h"
#include "common/yaml.h"

namespace heddle::client {

/// A list is the command's words, and a string is a command for the shell. `arguments` follow either.
std::vector<std::string> read_command(const Yaml& yaml, const std::vector<std::string>& arguments = {});
/// The key `command`, which must be there.
std::vector<std::string> read_command_of(const Yaml& owner, const std::vector<std::string>& arguments);
/// Changes those amounts of `size` that are given.
Resources read_resources(const Yaml& yaml, Resources size);
/// The key `env`, if it is there.
Environment read_variables_of(const Yaml& owner);

}  // namespace heddle::client
