#pragma once

#include "common/config.h"

namespace heddle {

/// Adds this host's NVIDIA GPUs, unless the traits say what it has. Of `nodes` that share the host, this is number
/// `node`, counted from 0.
NodeTraits with_detected_gpus(NodeTraits traits, int node = 0, int nodes = 1);

}  // namespace heddle
