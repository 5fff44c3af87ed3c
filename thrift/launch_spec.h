// Checks on what users ask a node to start. Each throws Code::invalid.
#pragma once

#include <vector>

#include "wire/types_types.h"

namespace heddle::rpc {

/// Names must be distinct and stay inside the working directory, and hashes must be well formed.
void check_files(const std::vector<wire::StagedFile>& files);
void check_launch_spec(const wire::LaunchSpec& spec);

}  // namespace heddle::rpc
