#include "common/own_cgroups.h"

#include <map>
#include <vector>

#include "common/process_tree.h"
#include "common/text.h"
#include "common/units.h"

namespace heddle {
namespace {

struct Mount {
  std::string root;  ///< The cgroup that is seen at `point`.
  std::string point;
};

/// mountinfo writes a space as \040.
std::string unescape(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool octal = text[i] == '\\' && i + 3 < text.size();
    plain +=
        octal ? static_cast<char>((text[i + 1] - '0') * 64 + (text[i + 2] - '0') * 8 + text[i + 3] - '0') : text[i];
    if (octal) i += 3;
  }
  return plain;
}

/// By controller; version 2 is under "".
std::multimap<std::string, Mount> read_mounts() {
  std::multimap<std::string, Mount> mounts;
  const auto table = read_kernel_file("/proc/self/mountinfo");
  for (const auto line : split(table, '\n')) {
    const auto dash = line.find(" - cgroup");
    if (dash == std::string_view::npos) continue;
    const auto fields = split(line.substr(0, dash), ' ');
    const auto type = split(line.substr(dash + 3), ' ');  // type, source, options
    if (fields.size() < 5) continue;
    const Mount mount{fields[3] == "/" ? "" : unescape(fields[3]), unescape(fields[4])};
    for (const auto controller : split(type.front() == "cgroup2" ? "" : type.back(), ',')) {
      mounts.emplace(controller, mount);
    }
  }
  return mounts;
}

OwnCgroups::Place place_of(const std::string& controller, std::string_view group) {
  static const auto mounts = read_mounts();
  if (group == "/") group = "";
  OwnCgroups::Place place;
  if (group.starts_with("/..")) return place;  // Outside this cgroup namespace.
  for (auto [entry, end] = mounts.equal_range(controller); entry != end; ++entry) {
    const auto& [root, point] = entry->second;
    if (group == root || group.starts_with(root + "/")) place = {point, point + std::string(group.substr(root.size()))};
  }
  return place;
}

}  // namespace

OwnCgroups OwnCgroups::find() {
  std::map<std::string_view, std::string_view> groups;
  const auto memberships = read_kernel_file("/proc/self/cgroup");
  for (const auto line : split(memberships, '\n')) {
    const auto fields = split(line, ':');  // number, controllers, group
    if (fields.size() < 3) continue;
    for (const auto controller : split(fields[1], ',')) {
      groups[controller] = line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  const bool unified = !groups.contains("memory") && !groups.contains("cpu") && !groups.contains("pids");
  const auto place = [&](const char* name) {
    const auto group = groups.find(unified ? "" : name);
    return group == groups.end() ? Place() : place_of(std::string(group->first), group->second);
  };
  return {unified, place("memory"), place("cpu"), place("pids")};
}

std::int64_t memory_kills_in(const std::string& folder, bool unified) {
  const auto events = read_kernel_file(folder + (unified ? "/memory.events" : "/memory.oom_control"));
  return kernel_figure(events, "oom_kill").value_or(0);
}

std::int64_t refused_forks_in(const std::string& folder) {
  return kernel_figure(read_kernel_file(folder + "/pids.events"), "max").value_or(0);
}

std::string more_processes_than(std::int64_t limit) {
  return format_count(limit)
      .insert(0, "more than ")
      .append(" processes and threads, the limit set by nodes.max_processes");
}

}  // namespace heddle
