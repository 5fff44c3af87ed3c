// Starts and stops the daemons of a cluster's folder, in the background.
#pragma once

#include <string>
#include <vector>

#include "client/cluster_directory.h"

namespace heddle::client {

/// Starts those that are down, and returns once each is ready: a node, when it has joined. One that is not ready
/// within half a minute is left trying, and is named in the error.
void start_daemons(const ClusterDirectory& directory, const std::vector<std::string>& daemons);
/// Returns once they have ended.
void stop_daemons(const ClusterDirectory& directory, const std::vector<std::string>& daemons);

}  // namespace heddle::client
