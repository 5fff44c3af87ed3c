#include "common/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "common/files.h"
#include "common/text.h"

namespace heddle {
namespace {

/// The words of a cgroup file, or none if it is absent.
std::vector<std::int64_t> read_numbers(const std::string& path) {
  if (::access(path.c_str(), R_OK) != 0) return {};
  std::vector<std::int64_t> numbers;
  const auto content = read_file(path);
  for (const auto word : split(trim(content), ' ')) numbers.push_back(to_number<std::int64_t>(word).value_or(-1));
  return numbers;
}

/// Version 1 and version 2 name their files differently; "max" and -1 both mean no limit.
void apply_limits(const std::string& folder, Resources& resources) {
  for (const auto* name : {"/memory.max", "/memory.limit_in_bytes"}) {
    for (const auto bytes : read_numbers(folder + name)) {
      if (bytes > 0) resources.memory = std::min(resources.memory, bytes);
    }
  }
  std::vector<std::int64_t> quota;
  for (const auto* name : {"/cpu.max", "/cpu.cfs_quota_us", "/cpu.cfs_period_us"}) {
    std::ranges::copy(read_numbers(folder + name), std::back_inserter(quota));
  }
  if (quota.size() == 2 && quota[0] > 0 && quota[1] > 0) {
    const auto whole_cores = (quota[0] + quota[1] - 1) / quota[1];
    resources.millicores = std::min(resources.millicores, 1000 * whole_cores);
  }
}

}  // namespace

Resources machine_resources() {
  cpu_set_t allowed;
  const std::int64_t cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
                                 ? CPU_COUNT(&allowed)
                                 : static_cast<std::int64_t>(std::thread::hardware_concurrency());
  Resources resources{.millicores = 1000 * cores, .memory = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)};
  const auto memberships = path_exists("/proc/self/cgroup") ? read_file("/proc/self/cgroup") : "";
  for (const auto line : split(memberships, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() != 3) continue;
    const auto controllers = std::string(fields[1]);
    if (!controllers.empty() && controllers != "memory" && controllers != "cpu" && controllers != "cpu,cpuacct")
      continue;
    // A limit on any ancestor binds too.
    for (auto group = std::string(fields[2]);; group = parent_path(group)) {
      apply_limits(std::string("/sys/fs/cgroup/").append(controllers).append(group), resources);
      if (group.size() <= 1) break;
    }
  }
  return resources;
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace heddle
