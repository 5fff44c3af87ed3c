#include "nodemanager/isolation/cpu_throttle.h"

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

namespace heddle::nm {

CpuThrottle::CpuThrottle(std::int64_t millicores, TimePoint now)
    : millicores_(millicores), credit_(most_credit()), accounted_(now) {}

/// The kernel counts in ticks of 10 ms, and that error must never stop a tree that keeps to its cores.
Duration CpuThrottle::most_credit() const { return earned_in(200ms) + 50ms; }

Duration CpuThrottle::account(Duration used, TimePoint now) {
  const auto elapsed = now - std::exchange(accounted_, now);
  // The time of a child that is being reaped can drop out of one reading, and be back in the next.
  const Duration possible = (elapsed + 20ms) * std::max(std::thread::hardware_concurrency(), 1U);
  const auto spent = std::clamp(used - std::exchange(used_, used), Duration(), possible);
  credit_ = std::min(credit_ + earned_in(elapsed) - spent, most_credit());
  return credit_ >= 0s ? Duration() : -credit_ / millicores_ * 1000;
}

// Parents stop first and go on last, so that none sees a stopped child. One that its user has stopped is left so.

void CpuThrottle::pause(const std::vector<ProcessStatus>& processes) {
  for (const auto& process : processes) {
    if (process.state != 'T' && process.state != 't') paused_.emplace_back(process).signal(SIGSTOP);
  }
}

void CpuThrottle::resume() {
  for (; !paused_.empty(); paused_.pop_back()) paused_.back().signal(SIGCONT);
}

}  // namespace heddle::nm
