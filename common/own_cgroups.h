// Where this process stands in the kernel's cgroup hierarchies.
#pragma once

#include <cstdint>
#include <string>

namespace heddle {

/// In a container's variables, lets it use one more core than it was granted while that core is idle. It is for a
/// runtime that feeds a script, and should work beside it.
inline constexpr const char* helper_core_variable = "HEDDLE_HELPER_CORE";
/// Likewise, says that it runs nothing but Heddle's own code, which keeps to its limits. An embedded node then only
/// watches its process tree, since making cgroups would add a tenth to a tiny job's time.
inline constexpr const char* self_limiting_variable = "HEDDLE_SELF_LIMITING";

struct OwnCgroups {
  struct Place {
    std::string mount;
    std::string folder;  ///< At or beneath `mount`. Empty if that hierarchy is not mounted here.

    /// Whether the cgroup is that container's own. The counts of any other are others' too.
    bool belongs_to(const std::string& container) const { return folder.find(container) != std::string::npos; }
  };
  /// Version 2, in which the three places are one. It is used unless version 1 holds one of their controllers.
  bool unified = false;
  Place memory;
  Place cpu;
  Place pids;

  static OwnCgroups find();
};

/// How many processes in the cgroup the kernel has killed for lack of memory.
std::int64_t memory_kills_in(const std::string& folder, bool unified);
/// How often the cgroup was refused a new process or thread.
std::int64_t refused_forks_in(const std::string& folder);
/// The words for going past a container's limit.
std::string more_processes_than(std::int64_t limit);

}  // namespace heddle
