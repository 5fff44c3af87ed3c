#include "appmaster/sdk/start_folder.h"

#include <unistd.h>

#include <system_error>

#include "common/error.h"
#include "common/process.h"

namespace heddle::sdk {

std::string folder_obstacle(const std::string& wanted) {
  if (wanted.empty() || wanted == environment_variable("PWD")) return "";
  const auto inside = wanted + "/.";
  const int cause = ::access(inside.c_str(), X_OK) == 0 ? EAGAIN : errno;
  return fmt::format("{} cannot enter {:.300} ({})", environment_variable("HEDDLE_NODE"), wanted,
                     std::generic_category().message(cause));
}

}  // namespace heddle::sdk
