// The containers that wrote something on a node, in the order that they ended. A line outlives its logs, so a reader
// can tell a log that was removed from a container that was silent.
#pragma once

#include <set>

#include "common/ids.h"
#include "nodemanager/logs/segments.h"
#include "wire/logs_types.h"

namespace heddle::nm {

inline constexpr const char* catalog_name = "catalog";

struct ContainerLog {
  ContainerId id;
  std::string user;
  std::string task;  ///< The name of its output outside marks.
  bool is_master = false;
  wire::LogState::type state = wire::LogState::RUNNING;
  std::int64_t ended_at = 0;
  std::array<std::int64_t, 2> sizes{};  ///< Once it has ended.

  std::string file(int stream) const { return id.str() + stream_endings.at(stream == 0 ? 0 : 1); }
  std::string line() const;
  static std::optional<ContainerLog> parse(std::string_view line);
};

struct Inventory {
  /// In the catalog, and not removed.
  std::vector<ContainerLog> listed;
  /// On disk but not in the catalog: their node died under them, or was of a release that kept none.
  std::vector<ContainerLog> unlisted;

  static Inventory take(const LogFolder& folder);
};

/// A stream that cannot be read counts as empty in these.
std::array<std::int64_t, 2> stream_sizes(const LogFolder& folder, const ContainerLog& log);
std::int64_t disk_usage(const LogFolder& folder, const ContainerLog& log);
void remove_files(const LogFolder& folder, const ContainerLog& log);

}  // namespace heddle::nm
