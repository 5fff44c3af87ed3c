#include "common/gpus.h"

#include <unistd.h>

#include <cstdlib>

#include "common/files.h"
#include "common/text.h"

namespace heddle {
namespace {

/// As CUDA names them: by their order among those that this process can open, unless its variable chooses some.
std::vector<std::string> visible_gpus() {
  std::vector<std::string> ids;
  if (!path_exists("/dev/nvidiactl")) return ids;
  if (const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES")) {
    for (const auto id : split(chosen, ',')) {
      if (trim(id).empty() || trim(id).starts_with('-') || id == "NoDevFiles") break;
      ids.emplace_back(trim(id));
    }
    return ids;
  }
  constexpr std::string_view prefix = "nvidia";
  for (const auto& name : list_directory("/dev")) {
    const bool is_gpu = name.starts_with(prefix) && to_number<unsigned>(std::string_view(name).substr(prefix.size()));
    if (is_gpu && ::access(("/dev/" + name).c_str(), R_OK | W_OK) == 0) ids.push_back(std::to_string(ids.size()));
  }
  return ids;
}

}  // namespace

NodeTraits with_detected_gpus(NodeTraits traits, int node, int nodes) {
  if (traits.gpus_given) return traits;
  const auto all = visible_gpus();
  for (int at = node; at < std::ssize(all); at += nodes) {
    traits.devices["gpu"].push_back(all[at]);
    ++traits.resources["gpu"];
  }
  return traits;
}

}  // namespace heddle
