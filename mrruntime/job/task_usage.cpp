#include "mrruntime/job/task_usage.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/own_cgroups.h"
#include "common/process.h"
#include "common/text.h"
#include "common/tree_memory.h"
#include "common/units.h"

namespace heddle::mr {
namespace {

bool has_children() {
  siginfo_t child{};
  return ::waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

void TaskUsage::measure() {
  const auto self = has_children() ? ProcessStatus::read(::getpid()) : std::nullopt;
  if (!self) return;
  auto family = list_descendants();
  family.insert(family.begin(), *self);
  // Counting shared pages once is slow, so a small gain is not worth it.
  const auto enough = peak_ + peak_ / 8;
  if (const auto held = TreeMemory::of(family, enough).held; held > enough) peak_ = held;
}

void TaskUsage::conclude(wire::TaskResult& result) const {
  result.peak_memory_bytes = peak_;
  // These do not add up: a child's record starts from its parent's size.
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage{};
    ::getrusage(who, &usage);
    result.peak_memory_bytes = std::max<std::int64_t>(result.peak_memory_bytes, usage.ru_maxrss * kib);
  }
  if (result.outcome == wire::TaskOutcome::SUCCEEDED) return;
  const auto container = environment_variable("HEDDLE_CONTAINER_ID");
  const auto own = OwnCgroups::find();
  if (own.memory.belongs_to(container) && memory_kills_in(own.memory.folder, own.unified) > 0) ::raise(SIGKILL);
  if (own.pids.belongs_to(container) && refused_forks_in(own.pids.folder) > 0) {
    const auto limit = to_number<std::int64_t>(trim(read_kernel_file(own.pids.folder + "/pids.max")));
    result.message += fmt::format(" (its container was refused {})", more_processes_than(limit.value_or(0)));
  }
}

}  // namespace heddle::mr
