// Whom a node runs a submitter's containers as.
#pragma once

#include <string>

#include "common/config.h"
#include "common/process.h"

namespace heddle::nm {

/// `own` is the daemon's account. Throws Code::invalid, with the remedy, if the node runs nothing for `user`.
/// Unless that is the daemon's own, it looks the account up.
UnixAccount account_for(const std::string& user, const UnixAccount& own, const Config::Security& security);

/// The variables that a container gets unless its spec says otherwise.
Environment default_environment(const UnixAccount& user);

}  // namespace heddle::nm
