#pragma once

#include <string>
#include <vector>

namespace heddle {

/// The names of an account's groups on this host; none if there is no such account.
std::vector<std::string> groups_of(const std::string& user);

}  // namespace heddle
