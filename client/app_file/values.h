// The kinds of value that app.yaml has in several places.
#pragma once

#include <string>
#include <vector>

#include "common/process.h"
#include "common/resources.h"
#include "common/yaml.h"

namespace heddle::client {

/// The key `command`, which must be there: a list of words, or a string for the shell. `arguments` follow either.
std::vector<std::string> read_command_of(const Yaml& owner, const std::vector<std::string>& arguments);
/// Changes those amounts of `size` that are given.
Resources read_resources(const Yaml& yaml, Resources size);
/// The same for the key `resources`, if it is there.
Resources read_resources_of(const Yaml& owner, const Resources& size);
/// The key `env`, if it is there.
Environment read_variables_of(const Yaml& owner);

}  // namespace heddle::client
