// For a container that should have started in its submitter's folder.
#pragma once

#include <string>

namespace heddle::sdk {

/// As in "node-1 cannot enter /home/ann (Permission denied)". Empty if it did start in `wanted`, or that is empty.
std::string folder_obstacle(const std::string& wanted);

}  // namespace heddle::sdk
