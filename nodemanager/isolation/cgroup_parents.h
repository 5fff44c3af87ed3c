// The cgroups beneath which a node makes its containers' own.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "common/clock.h"

namespace heddle::nm {

struct CgroupParents {
  bool unified = false;  ///< Version 2.
  // By controller. One that is empty cannot be used.
  std::string memory;
  std::string cpu;
  std::string pids;

  /// The daemon's own cgroups, as far as it may use them. Version 2 lets no process stay in a cgroup whose children
  /// have limits. So with `may_move`, if nothing but Heddle runs there, Heddle moves into a child.
  static CgroupParents claim(bool may_move);
  /// Undoes that move, if this is the last process that it concerned.
  void give_back() const;

  std::set<std::string> folders() const;
  /// Such as "cgroup v2", or "cgroup v2 (memory, processes), process tree".
  std::string describe() const;
  /// Removes the cgroups whose shepherd was killed, and ends the processes in them. Waits no longer than `patience`.
  void sweep(Duration patience) const;
};

/// Starts the name of a container's cgroup. Its shepherd holds a lock on the folder.
inline constexpr std::string_view cgroup_prefix = "heddle-container_";

/// Returns false, and leaves errno, on failure.
bool write_cgroup_file(const std::string& path, std::string_view value);
/// Kills what is in it and beneath it. Returns false if it has to be tried again.
bool remove_cgroup(const std::string& folder);

}  // namespace heddle::nm
