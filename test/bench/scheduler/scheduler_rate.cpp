// Grants per CPU second of the scheduler alone, on one thread. Prints JSON.
//   heddle_scheduler_rate NODES QUEUES APPLICATIONS SECONDS fifo|fair
//
// The workload is that of YarnSchedulerRate.java, which describes it. Unlike there, every queue and user has a cap,
// and preemption is on, under the real clock.
#include <sys/resource.h>

#include <ctime>
#include <deque>

#include "common/config.h"
#include "common/text.h"
#include "common/units.h"
#include "resourcemanager/scheduler/scheduler.h"

namespace heddle {
namespace {

using namespace scheduler;

constexpr int parents = 10;
constexpr int finished_per_step = 8;

Policy policy_for(int queues, const std::string& order) {
  std::string text = "queues:\n";
  for (int parent = 0; parent < parents; ++parent) {
    text += fmt::format("- name: p{}\n  guarantee: 10%\n  cap: 50%\n  order: {}\n  user_cap: 50%\n  queues:\n", parent,
                        order);
    for (int leaf = parent; leaf < queues; leaf += parents) {
      text += fmt::format("  - {{name: q{}, guarantee: {}%, cap: 50%}}\n", leaf, 100.0 * parents / queues);
    }
  }
  return Config::parse(text, "the queues").policy;
}

class Workload {
 public:
  Workload(int nodes, int queues, int applications, const std::string& order)
      : scheduler_(policy_for(queues, order)), running_(nodes) {
    for (int n = 0; n < nodes; ++n) {
      const auto name = fmt::format("node-{}", n);
      scheduler_.add_node({name, name, fmt::format("/r{}", n / 40), {64'000, 256 * gib}});
    }
    for (int a = 0; a < applications; ++a) {
      const int leaf = a % queues;
      applications_.push_back(&scheduler_.add_application(
          {{1, a}, fmt::format("u{}", (leaf + a / queues) % 100), fmt::format("p{}.q{}", leaf % parents, leaf)}));
      ask(a);
    }
    schedule();
  }

  void step() {
    auto& oldest = running_[next_node_++ % running_.size()];
    for (int i = 0; i < finished_per_step && !oldest.empty(); ++i, oldest.pop_front())
      scheduler_.release(*oldest.front());
    schedule();
    for (std::size_t i = 0; i < applications_.size(); i += running_.size())
      ask(next_application_++ % applications_.size());
  }

  double busy() const {
    return static_cast<double>(scheduler_.tree().root().used[0]) /
           static_cast<double>(scheduler_.nodes().capacity()[0]);
  }

  std::int64_t grants = 0;
  std::int64_t yields = 0;

 private:
  void ask(std::size_t application) {
    static const std::array<Ask, 3> asks = {Ask{1, {1000, 2 * gib}, "", 1'000'000},
                                            Ask{1, {2000, 8 * gib}, "", 1'000'000},
                                            Ask{1, {4000, 8 * gib}, "", 1'000'000}};
    scheduler_.set_ask(*applications_[application], asks.at(application % asks.size()));
  }

  void schedule() {
    const auto& decisions = scheduler_.schedule(Clock::now());
    for (const auto& grant : decisions.grants) running_[grant.container->node->slot].push_back(grant.container);
    grants += std::ssize(decisions.grants);
    yields += std::ssize(decisions.yields);
  }

  Scheduler scheduler_;
  std::vector<std::deque<Container*>> running_;
  std::vector<Application*> applications_;
  std::size_t next_node_ = 0;
  std::size_t next_application_ = 0;
};

/// Returns the CPU seconds that it took.
double run_for(Workload& workload, Duration time) {
  workload.grants = workload.yields = 0;
  const auto before = std::clock();
  for (const auto until = Clock::now() + time; Clock::now() < until;) {
    for (int i = 0; i < 100; ++i) workload.step();
  }
  return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
}

}  // namespace
}  // namespace heddle

int main(int count, char** words) {
  using namespace heddle;
  if (count != 6) return fmt::print(stderr, "usage: {} NODES QUEUES APPLICATIONS SECONDS fifo|fair\n", words[0]), 2;
  const auto number = [&](int at) { return static_cast<int>(parse_integer(words[at], 1, 10'000'000)); };
  Workload workload(number(1), number(2), number(3), words[5]);
  run_for(workload, number(4) * 1s);
  const double seconds = run_for(workload, number(4) * 1s);
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  fmt::print(R"({{"grants_per_cpu_second": {:.0f}, "grants": {}, "yields": {}, "busy": {:.4f}, "peak_bytes": {}}})"
             "\n",
             static_cast<double>(workload.grants) / seconds, workload.grants, workload.yields, workload.busy(),
             usage.ru_maxrss * kib);
}
