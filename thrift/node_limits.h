// How much a node may say, so that its news always fits a message and never fills the ResourceManager.
#pragma once

#include <algorithm>
#include <cstddef>

#include "wire/types_types.h"

namespace heddle::rpc {

constexpr std::size_t max_exits_per_sync = 1000;

inline std::string shortened(std::string text) {
  constexpr std::size_t longest = 4096;
  return text.size() <= longest ? std::move(text) : text.substr(0, longest);
}

inline wire::ContainerExit shortened(wire::ContainerExit exit) {
  exit.message = shortened(std::move(exit.message));
  exit.stderr_tail = shortened(std::move(exit.stderr_tail));
  return exit;
}

}  // namespace heddle::rpc
