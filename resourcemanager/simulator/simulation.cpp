#include "resourcemanager/simulator/simulation.h"

#include <queue>
#include <utility>

#include "common/error.h"

namespace heddle::simulator {
namespace {

using scheduler::Container;

constexpr int replicas = 3;
/// How much longer a task takes if its block is elsewhere in its rack, or beyond.
constexpr double on_rack_factor = 1.1;
constexpr double off_rack_factor = 1.3;
constexpr std::size_t usual_samples = 2000;
/// If nothing runs or is to come, and nothing starts for this long, nothing ever will.
constexpr Duration patience = 1h;

double seconds_of(Duration duration) { return std::chrono::duration<double>(duration).count(); }

const Policy::Mapping* mapping_of(const Policy& policy, const std::string& user) {
  const auto found =
      std::ranges::find_if(policy.mappings, [&](const auto& rule) { return Account{user}.is_among({rule.who}); });
  return found == policy.mappings.end() ? nullptr : &*found;
}

class Simulation {
 public:
  Simulation(const Workload& workload, const Policy& policy, const std::vector<scheduler::NodeSpec>& nodes,
             std::uint64_t seed)
      : workload_(workload), nodes_(nodes), seed_(seed), scheduler_(policy), masters_(workload.size()) {
    std::map<std::string, std::size_t> racks;
    for (std::size_t node = 0; node < nodes.size(); ++node) {
      scheduler_.add_node(nodes[node]);
      outcome_.capacity += nodes[node].capacity;
      rack_of_.push_back(racks.try_emplace(nodes[node].rack, racks.size()).first->second);
    }
    outcome_.nodes = std::ssize(nodes);
    for (const auto& queue : policy.queues) {
      if (!queue.leaf) continue;
      tally_of_[queue.name] = outcome_.queues.size();
      outcome_.queues.push_back({queue.name});
    }
    sample_interval_ = std::max<Duration>(workload.back().submitted / usual_samples, 100ms);
  }

  Outcome run() {
    for (std::size_t arrived = 0; arrived < workload_.size() || active_ > 0;) {
      const auto arrival = arrived < workload_.size() ? TimePoint(workload_[arrived].submitted) : scheduler::never;
      const auto event = std::min(arrival, ends_.empty() ? scheduler::never : ends_.top().when);
      const auto next = std::min(event, deadline_);
      if (event == scheduler::never && (next == scheduler::never || now_ > last_event_ + patience)) break;
      while (next_sample_ < next) sample();
      now_ = next;
      if (event == now_) last_event_ = now_;
      for (; arrived < workload_.size() && TimePoint(workload_[arrived].submitted) <= now_; ++arrived) submit(arrived);
      while (!ends_.empty() && ends_.top().when <= now_) {
        const auto end = ends_.top();
        ends_.pop();
        if (workers_[end.worker].run == end.run) finish_task(end.worker);
      }
      for (needs_pass_ |= deadline_ <= now_; std::exchange(needs_pass_, false);) pass();
    }
    return conclude();
  }

 private:
  struct Blocks {
    std::vector<std::int32_t> tasks;  ///< Some may have started elsewhere.
    std::int32_t pending = 0;
  };

  /// A job's master.
  struct Master {
    scheduler::Application* application = nullptr;
    Container* container = nullptr;
    Tally* tally = nullptr;
    Resources task_size;
    std::size_t phase = 0;
    std::vector<bool> is_pending;
    std::vector<std::int32_t> order;  ///< Likewise.
    std::unordered_map<std::int32_t, Blocks> by_node;
    std::int32_t pending = 0;
    std::int64_t unfinished = 0;
    bool started = false;
    bool ask_is_stale = false;
  };

  struct Worker {
    Container* container = nullptr;
    std::int32_t task = 0;
    std::uint64_t run = 0;  ///< Tells its current task's end from that of one which was killed.
    TimePoint since;
    bool must_yield = false;
  };

  struct End {
    TimePoint when;
    std::uint64_t run;
    std::size_t worker;
    bool operator<(const End& other) const { return std::pair(when, run) > std::pair(other.when, other.run); }
  };

  static std::size_t job_of(const Container& container) { return container.application->id.sequence; }
  const Phase& phase_of(std::size_t job) const { return workload_[job].phases[masters_[job].phase]; }
  std::int32_t replica(std::size_t job, std::int32_t task, int copy) const {
    return static_cast<std::int32_t>(mix(workload_[job].input, std::int64_t{task} * replicas + copy) % nodes_.size());
  }

  /// A queue that this tree has moved under another parent keeps its jobs.
  const std::string& queue_of(const Job& job) const {
    const auto& policy = scheduler_.policy();
    const auto* mapping = mapping_of(policy, job.user);
    if (mapping != nullptr && job.follows_mappings) return mapping->queue;
    if (tally_of_.contains(job.queue)) return job.queue;
    for (const auto& queue : policy.queues) {
      if (queue.leaf && last_part(queue.name) == last_part(job.queue)) return queue.name;
    }
    return policy.queue_for({job.user}, "").name;
  }

  void submit(std::size_t index) {
    const Job& job = workload_[index];
    Master& master = masters_[index];
    master.task_size = job.task_size;
    if (job.task_size.memory == 0) master.task_size.memory = std::max(scheduler_.memory_per_core(), master_memory);
    try {
      const auto& queue = queue_of(job);
      scheduler::ApplicationSpec spec{{0, static_cast<std::int64_t>(index)}, job.user, queue, job.priority};
      spec.master_size.memory = master_memory;
      spec.container_sizes.push_back(master.task_size);
      if (const auto reason = scheduler_.refusal(spec)) throw Error(Code::unsatisfiable, "{}", *reason);
      master.tally = &outcome_.queues[tally_of_.at(queue)];
      master.application = &scheduler_.add_application(spec);
    } catch (const Error& error) {
      if (outcome_.first_refusal.empty()) outcome_.first_refusal = error.what();
      return;
    }
    scheduler_.ask_for_master(*master.application);
    ++active_;
    needs_pass_ = true;
  }

  void begin_phase(std::size_t job) {
    Master& master = masters_[job];
    master.unfinished = phase_of(job).tasks;
    master.is_pending.assign(master.unfinished, false);
    master.by_node = {};
    master.order = {};
    for (auto task = static_cast<std::int32_t>(master.unfinished); task-- > 0;) make_pending(job, task);
    send_total(job);
    for (const auto& [node, blocks] : master.by_node) send_preference(job, node);
    needs_pass_ = true;
  }

  void make_pending(std::size_t job, std::int32_t task) {
    Master& master = masters_[job];
    master.is_pending[task] = true;
    master.order.push_back(task);
    ++master.pending;
    for (int copy = 0; copy < replicas && phase_of(job).reads_input; ++copy) {
      auto& blocks = master.by_node[replica(job, task, copy)];
      blocks.tasks.push_back(task);
      ++blocks.pending;
    }
  }

  void send_total(std::size_t job) {
    Master& master = masters_[job];
    master.ask_is_stale = false;
    scheduler::Ask ask{0, master.task_size, "", master.pending};
    ask.revocable = workload_[job].reuses_containers && master.phase == 0;
    scheduler_.set_ask(*master.application, ask);
  }

  void send_preference(std::size_t job, std::int32_t node) {
    Master& master = masters_[job];
    scheduler_.set_ask(*master.application, {0, master.task_size, nodes_[node].host, master.by_node.at(node).pending});
  }

  /// A task whose block is on this node, if any waits.
  std::int32_t take_task(std::size_t job, std::int32_t node) {
    Master& master = masters_[job];
    const auto here = master.by_node.find(node);
    auto& tasks = here != master.by_node.end() && here->second.pending > 0 ? here->second.tasks : master.order;
    while (!master.is_pending[tasks.back()]) tasks.pop_back();
    const auto task = tasks.back();
    master.is_pending[task] = false;
    --master.pending;
    if (!std::exchange(master.ask_is_stale, true)) stale_asks_.push_back(job);
    for (int copy = 0; copy < replicas && phase_of(job).reads_input; ++copy) {
      const auto holder = replica(job, task, copy);
      if (--master.by_node.at(holder).pending == 0) send_preference(job, holder);
    }
    return task;
  }

  void start_task(std::size_t index) {
    Worker& worker = workers_[index];
    const auto job = job_of(*worker.container);
    Master& master = masters_[job];
    const auto node = worker.container->node->slot;
    worker.task = take_task(job, node);
    worker.run = ++runs_;
    worker.since = now_;
    if (!std::exchange(master.started, true)) {
      master.tally->waits.push_back(seconds_of(now_.time_since_epoch() - workload_[job].submitted));
    }
    double factor = 1;
    if (workload_[job].reuses_containers) factor = 0.75 + fraction_of(mix(mix(seed_, job), worker.task)) / 2;
    if (phase_of(job).reads_input) {
      bool on_node = false;
      bool on_rack = false;
      for (int copy = 0; copy < replicas; ++copy) {
        on_node |= replica(job, worker.task, copy) == node;
        on_rack |= rack_of_[replica(job, worker.task, copy)] == rack_of_[node];
      }
      ++(on_node ? master.tally->on_node : on_rack ? master.tally->on_rack : master.tally->off_rack);
      factor *= on_node ? 1 : on_rack ? on_rack_factor : off_rack_factor;
    }
    ends_.push({now_ + std::chrono::duration_cast<Duration>(phase_of(job).task_time * factor), worker.run, index});
  }

  double core_seconds_of(const Worker& worker) const {
    return seconds_of(now_ - worker.since) * static_cast<double>(worker.container->shape->size[0]) / 1000;
  }

  void finish_task(std::size_t index) {
    const Worker& worker = workers_[index];
    const auto job = job_of(*worker.container);
    Master& master = masters_[job];
    ++master.tally->tasks;
    if (master.phase == 0) ++outcome_.maps;
    master.tally->core_seconds += core_seconds_of(worker);
    --master.unfinished;
    if (master.pending > 0 && workload_[job].reuses_containers && !worker.must_yield) return start_task(index);
    release(index);
    if (master.unfinished > 0) return;
    if (++master.phase < workload_[job].phases.size()) return begin_phase(job);
    ++master.tally->jobs;
    master.tally->turnarounds.push_back(seconds_of(now_.time_since_epoch() - workload_[job].submitted));
    scheduler_.release(*master.container);
    scheduler_.remove_application(*master.application);
    master = {};
    --active_;
  }

  void release(std::size_t index) {
    scheduler_.release(*std::exchange(workers_[index], {}).container);
    spare_workers_.push_back(index);
    needs_pass_ = true;
  }

  void on_grant(const scheduler::Grant& grant) {
    Container& container = *grant.container;
    const auto job = job_of(container);
    if (container.is_master) {
      masters_[job].container = &container;
      return begin_phase(job);
    }
    if (spare_workers_.empty()) {
      spare_workers_.push_back(workers_.size());
      workers_.emplace_back();
    }
    container.tag = static_cast<std::int64_t>(spare_workers_.back());
    spare_workers_.pop_back();
    workers_[container.tag].container = &container;
    start_task(container.tag);
    if (masters_[job].by_node.contains(container.node->slot)) send_preference(job, container.node->slot);
  }

  void on_kill(const Container& container) {
    const auto job = job_of(container);
    const Worker worker = workers_[container.tag];
    Tally& tally = *masters_[job].tally;
    ++tally.kills;
    tally.core_seconds += core_seconds_of(worker);
    tally.lost_core_seconds += core_seconds_of(worker);
    release(container.tag);
    make_pending(job, worker.task);
    send_total(job);
    for (int copy = 0; copy < replicas && phase_of(job).reads_input; ++copy) {
      send_preference(job, replica(job, worker.task, copy));
    }
  }

  void pass() {
    for (const auto job : stale_asks_) {
      if (masters_[job].ask_is_stale) send_total(job);
    }
    stale_asks_.clear();
    const auto& decisions = scheduler_.schedule(now_);
    outcome_.grants += std::ssize(decisions.grants);
    for (const auto& grant : decisions.grants) on_grant(grant);
    for (const Container* victim : decisions.yields) {
      if (!std::exchange(workers_[victim->tag].must_yield, true)) ++masters_[job_of(*victim)].tally->yields;
    }
    for (const Container* victim : decisions.kills) on_kill(*victim);
    deadline_ = std::max(scheduler_.next_deadline(), now_);
  }

  void sample() {
    const auto& total = scheduler_.nodes().capacity();
    const auto part = [&](const scheduler::Vector& amount) {
      return static_cast<float>(static_cast<double>(dominant_share(amount, total)) / scheduler::full_share);
    };
    for (const auto& status : scheduler_.queue_status()) {
      if (status.queue->config != nullptr && !status.queue->leaf) continue;
      auto& tally = status.queue->leaf ? outcome_.queues[tally_of_.at(status.queue->config->name)] : outcome_.all;
      const float used = tally.used.emplace_back(part(status.queue->used));
      const float share = tally.share.emplace_back(part(status.share));
      if (!status.queue->leaf) continue;
      tally.share_due += share * seconds_of(sample_interval_);
      tally.share_had += std::min(used, share) * seconds_of(sample_interval_);
    }
    outcome_.times.push_back(seconds_of(next_sample_.time_since_epoch()));
    next_sample_ += sample_interval_;
    // A backlog can outlast the submissions by any time.
    if (outcome_.times.size() > usual_samples && outcome_.times.size() % (usual_samples / 4) == 0)
      sample_interval_ *= 2;
  }

  Outcome conclude() {
    outcome_.seconds = seconds_of(last_event_.time_since_epoch());
    Tally& all = outcome_.all;
    all.name = "all";
    for (auto& queue : outcome_.queues) {
      for (const auto count : {&Tally::jobs, &Tally::tasks, &Tally::on_node, &Tally::on_rack, &Tally::off_rack,
                               &Tally::yields, &Tally::kills}) {
        all.*count += queue.*count;
      }
      for (const auto sum : {&Tally::core_seconds, &Tally::lost_core_seconds, &Tally::share_due, &Tally::share_had}) {
        all.*sum += queue.*sum;
      }
      for (const auto list : {&Tally::waits, &Tally::turnarounds}) {
        std::ranges::sort(queue.*list);
        (all.*list).insert((all.*list).end(), (queue.*list).begin(), (queue.*list).end());
      }
    }
    std::ranges::sort(all.waits);
    std::ranges::sort(all.turnarounds);
    outcome_.unfinished = std::ssize(workload_) - all.jobs;
    return std::move(outcome_);
  }

  const Workload& workload_;
  const std::vector<scheduler::NodeSpec>& nodes_;
  std::uint64_t seed_;
  scheduler::Scheduler scheduler_;
  std::vector<std::size_t> rack_of_;
  std::vector<Master> masters_;  ///< By job.
  std::vector<Worker> workers_;
  std::vector<std::size_t> spare_workers_;
  std::priority_queue<End> ends_;
  std::vector<std::size_t> stale_asks_;
  std::int64_t active_ = 0;
  std::uint64_t runs_ = 0;
  bool needs_pass_ = false;

  TimePoint now_;
  TimePoint deadline_;
  TimePoint last_event_;
  TimePoint next_sample_;
  Duration sample_interval_;
  std::map<std::string, std::size_t> tally_of_;
  Outcome outcome_;
};

}  // namespace

void assign_queues(Workload& workload, const Policy& policy) {
  std::vector<std::string> leaves;
  for (const auto& queue : policy.queues) {
    if (queue.leaf) leaves.push_back(queue.name);
  }
  std::map<std::pair<std::size_t, std::string>, std::string> homes;
  for (const auto& job : workload) homes[{job.user.size(), job.user}];
  std::size_t dealt = 0;
  for (auto& [user, home] : homes) {
    const auto* mapping = mapping_of(policy, user.second);
    home = mapping != nullptr ? mapping->queue : leaves[dealt++ % leaves.size()];
  }
  for (auto& job : workload) {
    job.follows_mappings = job.queue.empty();
    if (job.queue.empty()) job.queue = homes.at({job.user.size(), job.user});
  }
}

Outcome simulate(const Workload& workload, const Policy& policy, const std::vector<scheduler::NodeSpec>& nodes,
                 std::uint64_t seed) {
  HEDDLE_CHECK(!workload.empty() && !nodes.empty());
  return Simulation(workload, policy, nodes, seed).run();
}

}  // namespace heddle::simulator
