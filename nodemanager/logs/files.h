// Answers readers from the logs on disk, for a NodeManager and for the embedded history.
#pragma once

#include <string>

#include "nodemanager/logs/catalog.h"

namespace heddle::nm {

constexpr std::int32_t max_listed_logs = 50'000;
constexpr std::size_t max_log_ranges = 10'000;

class LogFiles {
 public:
  /// An application's containers that are not in its catalog yet. Absent if no NodeManager looks after its folder.
  using Running = std::optional<std::vector<ContainerLog>>;

  struct Pieces {
    wire::LogPieces response;
    std::string bytes;
    bool moved = false;                 ///< The cursor did.
    std::vector<ContainerId> finished;  ///< Ended, and read to their ends by this.
  };

  LogFiles(std::string directory, std::string node) : directory_(std::move(directory)), node_(std::move(node)) {}

  std::string folder(const ApplicationId& application) const { return directory_ + "/" + application.str(); }

  wire::LogListing list(const wire::ListLogsRequest& request, const Running& running) const;
  Pieces follow(const wire::FollowLogsRequest& request, const Running& running) const;
  Pieces read(const wire::ReadLogRangesRequest& request) const;
  /// A stream that has no file is empty.
  wire::LogChunk read(const wire::ReadLogRequest& request, bool container_has_ended, std::string& bytes) const;

 private:
  std::string directory_;
  std::string node_;
};

}  // namespace heddle::nm
