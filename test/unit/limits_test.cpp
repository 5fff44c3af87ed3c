// The arithmetic of holding a process tree to its cores, and the reading of processes.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "nodemanager/isolation/container_user.h"
#include "nodemanager/isolation/cpu_throttle.h"
#include "test/unit/records.h"

namespace heddle::nm {
namespace {

/// The millicores that a tree gets if it always wants `wanted`, and whether it was ever stopped.
std::pair<double, bool> run_throttled(std::int64_t granted, std::int64_t wanted, int seed) {
  test::Random random(seed);
  TimePoint now;
  CpuThrottle throttle(granted, now);
  Duration used{};
  Duration pause{};
  bool stopped = false;
  while (now < TimePoint(10min)) {
    const Duration step = pause > 0s ? pause : std::chrono::milliseconds(10 + random.below(190));
    if (pause == 0s) used += step * wanted / 1000;
    now += step;
    pause = throttle.account(used / 10ms * 10ms, now);
    stopped |= pause > 0s;
  }
  return {1000.0 * static_cast<double>(used.count()) / static_cast<double>(now.time_since_epoch().count()), stopped};
}

TEST_CASE("a throttled tree gets its cores and no more, and one that keeps to them is never stopped") {
  for (int seed = 1; seed <= 20; ++seed) {
    const auto granted = std::int64_t{45} * seed;
    const auto greedy = run_throttled(granted, 1000, seed).first;
    CHECK(greedy > 0.99 * static_cast<double>(granted));
    CHECK(greedy < 1.01 * static_cast<double>(granted));
    CHECK_FALSE(run_throttled(granted, granted, seed).second);
  }
}

TEST_CASE("a process cannot disguise its status with its name") {
  const auto original = ProcessStatus::read(::getpid()).value().name;
  ::prctl(PR_SET_NAME, "a) Z 1 (\n");
  const auto self = ProcessStatus::read(::getpid()).value();
  ::prctl(PR_SET_NAME, original.c_str());
  CHECK(self.name == "a) Z 1 (\n");
  CHECK(self.state == 'R');
  CHECK(self.parent == ::getppid());
}

TEST_CASE("a signal does not reach a process that has another's id") {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(::pause());
  auto status = ProcessStatus::read(child).value();
  auto earlier = status;
  --earlier.started;
  earlier.signal(SIGKILL);
  status.signal(SIGUSR1);
  int ending = 0;
  ::waitpid(child, &ending, 0);
  CHECK(WTERMSIG(ending) == SIGUSR1);
}

TEST_CASE("root's containers need allow_root, and a node without root runs only its own user's") {
  const UnixAccount root{"root", 0, 0};
  const UnixAccount daemon{"heddle", 120, 120};
  CHECK_THROWS_AS(account_for("root", root, {}), Error);
  CHECK(account_for("root", root, {.allow_root = true}).uid == 0);
  CHECK(account_for("heddle", daemon, {}).uid == 120);
  CHECK_THROWS_AS(account_for("root", daemon, {.allow_root = true}), Error);
}

}  // namespace
}  // namespace heddle::nm
