// Containers' output, as commands show it.
#pragma once

#include <string>

#include "client/applications.h"

namespace heddle::client {

/// Each stream of each container, as it is, under a heading.
void copy_logs(Applications& applications, const std::string& id, int fd);

}  // namespace heddle::client
