#include "common/tree_memory.h"

#include <fmt/core.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "common/error.h"
#include "common/files.h"
#include "common/units.h"

namespace heddle {
namespace {

std::int64_t bytes_of(std::string_view text, std::initializer_list<std::string_view> keys) {
  std::int64_t sum = 0;
  for (const auto key : keys) sum += kernel_figure(text, key).value_or(0) * kib;
  return sum;
}

/// A first thread that has ended shows no memory, so another is asked.
std::string folder_of(const ProcessStatus& process) {
  auto folder = fmt::format("/proc/{}", process.pid);
  if (process.state != 'Z' || process.threads <= 1) return folder;
  try {
    const auto threads = list_directory(folder + "/task");
    const auto other = std::ranges::find_if(threads, [&](auto& id) { return id != std::to_string(process.pid); });
    return other == threads.end() ? folder : fmt::format("{}/task/{}", folder, *other);
  } catch (const Error&) {
    return folder;
  }
}

/// Private pages are shared only between a fork and an exec.
bool has_forks(const std::vector<ProcessStatus>& processes) {
  return std::ranges::any_of(processes.begin() + 1, processes.end(), &ProcessStatus::is_fork);
}

/// As between vfork and exec.
bool borrows_memory(const ProcessStatus& process) {
  return process.is_fork && ::syscall(SYS_kcmp, process.pid, process.parent, KCMP_VM, 0, 0) == 0;
}

}  // namespace

TreeMemory TreeMemory::of(const std::vector<ProcessStatus>& processes, std::int64_t enough) {
  TreeMemory memory;
  std::vector<std::int64_t> each;
  std::int64_t shared = 0;
  for (const auto& process : processes) {
    const auto status = read_kernel_file(folder_of(process) + "/status");
    memory.held += each.emplace_back(bytes_of(status, {"RssAnon:", "RssShmem:", "VmSwap:"}));
    memory.mapped_files = std::max(memory.mapped_files, bytes_of(status, {"RssFile:"}));
    shared += bytes_of(status, {"RssShmem:"});
  }
  if (memory.held <= enough || processes.size() < 2 || (shared == 0 && !has_forks(processes))) return memory;
  memory.held = 0;
  for (std::size_t i = 0; i < processes.size(); ++i) {
    if (borrows_memory(processes[i])) continue;
    const auto path = folder_of(processes[i]) + "/smaps_rollup";
    const auto shares = read_kernel_file(path);
    // A process can hide these from all but root. One that has ended holds nothing.
    const bool hidden = shares.empty() && errno == EACCES;
    memory.held += hidden ? each[i] : bytes_of(shares, {"Pss_Anon:", "Pss_Shmem:", "SwapPss:"});
  }
  return memory;
}

}  // namespace heddle
