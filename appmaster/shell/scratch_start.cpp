#include "appmaster/shell/scratch_start.h"

#include <filesystem>
#include <set>

#include "appmaster/sdk/start_folder.h"
#include "appmaster/shell/plan.h"
#include "common/error.h"

namespace heddle::shell {
namespace {

wire::RunWarning warning_of(wire::WarningKind::type kind, std::string message) {
  wire::RunWarning warning;
  warning.kind = kind;
  warning.message = std::move(message);
  return warning;
}

}  // namespace

std::optional<ScratchStart> ScratchStart::find() {
  ScratchStart start;
  start.obstacle_ = sdk::folder_obstacle(environment_variable(folder_variable));
  return start.obstacle_.empty() ? std::nullopt : std::optional(start);
}

wire::RunWarning ScratchStart::warning() const {
  return warning_of(wire::WarningKind::NO_FOLDER, obstacle_ + ", so it runs in a scratch folder.");
}

std::optional<wire::RunWarning> ScratchStart::lost_files() const {
  std::error_code gone;
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(environment_variable("PWD"), gone)) {
    if (entry.path().filename() != temporary_folder) names.insert(entry.path().filename());
  }
  if (names.empty()) return std::nullopt;
  return warning_of(wire::WarningKind::LOST_FILES,
                    fmt::format("what it left in the scratch folder on {} is lost: '{}'{}. Run it from a folder that "
                                "the nodes can enter, or write to one.",
                                environment_variable("HEDDLE_NODE"), *names.begin(),
                                names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : ""));
}

}  // namespace heddle::shell
