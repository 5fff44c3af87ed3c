#include "appmaster/mapreduce/job_core.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/files.h"
#include "common/text.h"
#include "common/units.h"
#include "mrruntime/job/replay.h"

namespace heddle::mr {
namespace {

using Outcome = wire::TaskOutcome;
using Reason = wire::ExitReason;

constexpr int max_barren_containers = 8;
constexpr int attempts_per_master = 1000;
/// With no slow start set, reducers wait for this share of the maps as well.
constexpr double usual_slow_start = 0.05;

std::string describe(const wire::ContainerExit& exit) {
  return exit.message + (exit.reason == Reason::OUT_OF_MEMORY ? ". Give tasks more with --memory." : "");
}

bool same_task(const wire::TaskName& left, const wire::TaskName& right) {
  return left.step == right.step && left.is_map == right.is_map && left.index == right.index;
}

}  // namespace

JobCore::JobCore(const wire::JobDescription& job, ApplicationId id, int master_attempt, Driver& driver)
    : job_(job),
      id_(id),
      master_attempt_(master_attempt),
      driver_(driver),
      tuning_(Settings(job.request.properties)),
      work_folder_(job.work_folder, job.request.output),
      slots_(job.request.slots),
      report_(job) {}

void JobCore::start(TimePoint now) {
  begin_step(0, now);
  end_step(now);
  reconcile();
}

// Steps.

void JobCore::begin_step(int stage, TimePoint now) {
  const auto& plan = job_.plan.stages.at(stage);
  auto& step = step_.emplace(steps_++, stage, splits_of(plan), plan.reducers, now);
  if (!job_.__isset.replay || job_.replay.step != step.number) return;
  auto& tasks = step.tasks(kind_of(job_.replay));
  if (job_.replay.index >= tasks.size()) return fail("the job has no such task to replay. Has its input changed?");
  while (!tasks.pending.empty()) step.take_pending(kind_of(job_.replay), "");
  step.make_pending(kind_of(job_.replay), job_.replay.index);
  if (job_.replay.is_map) step.reduces.pending.clear();
}

std::vector<wire::InputSplit> JobCore::splits_of(const wire::StagePlan& stage) const {
  auto splits = stage.splits;
  for (const auto& source : stage.sources) {
    for (auto split : stage_outputs_.at(source.feedback >= 0 && loop_round_ > 0 ? source.feedback : source.stage)) {
      split.input = source.input;
      splits.push_back(std::move(split));
    }
  }
  return splits;
}

/// Moves on for as long as the current step is complete.
void JobCore::end_step(TimePoint now) {
  while (!ended_ && step_->reduces.complete() && (step_->maps.complete() || !step_->reduces.all.empty())) {
    // A map may be running again for reducers that no longer need it.
    for (auto& [container, worker] : workers_) worker.counts = false;
    const int stage = step_->stage;
    const auto& plan = job_.plan.stages.at(stage);
    const auto counters = report_.add_step(*step_, now);
    for (const auto& [group, members] : counters) {
      for (const auto& [name, value] : members) previous_counters_[group][name] = value;
    }
    collect_outputs();

    int next = stage + 1;
    if (plan.__isset.loop) {
      const auto& loop = plan.loop;
      const bool wanted =
          loop.counter_name.empty() || counter_value(counters, loop.counter_group, loop.counter_name) > 0;
      if (wanted && ++loop_round_ < loop.max_rounds) {
        next = loop.first_stage;
      } else {
        if (wanted && !loop.counter_name.empty()) {
          report_.add_note(fmt::format("The loop stopped at its limit of {}, with '{}' still above zero.",
                                       format_count(loop.max_rounds, "round"), loop.counter_name));
        }
        loop_round_ = 0;
      }
    }
    if (next < std::ssize(job_.plan.stages)) {
      begin_step(next, now);
    } else {
      step_.reset();
      succeed();
    }
  }
}

void JobCore::collect_outputs() {
  std::vector<wire::InputSplit> outputs;
  for (const auto* tasks : {&step_->maps, &step_->reduces}) {
    for (const auto& task : tasks->all) {
      if (!task.result) continue;
      const auto& attempt = task.result->attempt_id;
      for (const auto& name : task.result->files) files_.push_back(fmt::format("{}/{}", attempt, name));
      if (task.result->next_stage_bytes == 0) continue;
      auto& split = outputs.emplace_back();
      split.data = fmt::format("{}/{}", work_folder_.attempt_folder(attempt), next_stage_file);
      split.size = task.result->next_stage_bytes;
      split.label = "the output of " + attempt;
    }
  }
  // Only a loop's earlier round is replaced.
  std::vector<std::string> replaced;
  for (auto& split : std::exchange(stage_outputs_[step_->stage], std::move(outputs)))
    replaced.push_back(std::move(split.data));
  if (!replaced.empty()) driver_.discard(std::move(replaced));
}

void JobCore::succeed() {
  std::set<std::string> names;
  for (const auto& file : files_) {
    if (!names.insert(base_name(file)).second)
      return fail(fmt::format("two tasks wrote a file named '{}'.", base_name(file)));
  }
  ended_ = true;
  driver_.succeed(files_);
}

void JobCore::fail(const std::string& message) {
  if (!std::exchange(ended_, true)) driver_.fail(message);
}

// Containers.

bool JobCore::on_granted(const std::string& container, Kind kind, const wire::NodeAddress& node) {
  const bool wanted = !ended_ && containers_wanted(kind) > 0;
  if (wanted) {
    workers_.emplace(container, Worker{kind, node});
    ++headcount(kind).all;
    ++headcount(kind).starting;
  }
  reconcile();
  return wanted;
}

void JobCore::retire(Worker& worker) {
  if (std::exchange(worker.leaving, true)) return;
  --headcount(worker.kind).all;
  if (!worker.called) --headcount(worker.kind).starting;
}

void JobCore::on_exit(const wire::ContainerExit& exit, TimePoint now) {
  auto entry = workers_.extract(exit.container_id);
  if (!entry || ended_) return;
  auto& worker = entry.mapped();
  retire(worker);
  report_.peak_memory = std::max(report_.peak_memory, exit.peak_memory_bytes);
  wire::TaskResult result;
  result.outcome = outcome_of(exit, worker);
  result.message = "its container " + describe(exit);
  const bool own_fault = result.outcome != Outcome::ABANDONED;
  result.stderr_tail = exit.stderr_tail;
  if (worker.task) {
    result.attempt_id = worker.task->attempt_id;
    driver_.discard({worker.task->output_folder});
    settle(worker, result, now);
  } else if (!worker.called &&
             (own_fault || exit.reason == Reason::NOT_RUNNABLE || exit.reason == Reason::LAUNCH_FAILED)) {
    if (exit.reason == Reason::NOT_RUNNABLE || exit.reason == Reason::OUT_OF_MEMORY ||
        ++barren_containers_ == max_barren_containers) {
      const auto tail = last_lines(exit.stderr_tail, 20);
      auto message = fmt::format("a task's container {}{}{}", describe(exit), tail.empty() ? "" : ":\n", tail);
      for (const auto& [name, path] : job_.request.local_files) {
        if (exit.message.find("'" + name + "'") != std::string::npos)
          message += fmt::format("\n  '{}' is {}", name, path);
      }
      fail(message);
    }
  }
  reconcile();
}

wire::TaskOutcome::type JobCore::outcome_of(const wire::ContainerExit& exit, const Worker& worker) {
  if (exit.reason == Reason::EXITED || exit.reason == Reason::SIGNALED) return Outcome::FAILED;
  if (exit.reason != Reason::OUT_OF_MEMORY) return Outcome::ABANDONED;
  // The same task would need the same memory again, unless earlier tasks left some of it taken.
  const bool may_pass = worker.counts && worker.has_succeeded && ++step_->task(worker.task->name).memory_kills == 1;
  return may_pass ? Outcome::FAILED : Outcome::FAILED_FOR_GOOD;
}

void JobCore::on_node_lost(const std::string& node) {
  if (ended_) return;
  for (const int position : step_->positions_on(node)) lose_output(position, node + " was lost", false);
  reconcile();
}

void JobCore::on_yield(const std::string& container) {
  const auto found = workers_.find(container);
  if (found == workers_.end()) return;
  auto& worker = found->second;
  retire(worker);
  worker.must_abandon = worker.gathering;
  if (worker.gathering) driver_.outputs_changed();
  reconcile();
}

/// Reducers that start early only wait, and hold room that maps could use.
int JobCore::reducers_allowed() const {
  const auto& maps = step_->maps;
  const auto needed =
      tuning_.slow_start ? std::ceil(*tuning_.slow_start * maps.size()) : std::floor(usual_slow_start * maps.size());
  if (maps.done < needed) return 0;
  if (std::ssize(maps.pending) <= map_workers_.starting) return step_->reduces.size();
  if (!tuning_.slow_start || map_workers_.all == 0) return 0;
  return static_cast<int>(std::min(static_cast<double>(maps.done) / maps.size(), 0.5) * slots_);
}

int JobCore::containers_wanted(Kind kind) const {
  const auto& count = kind == Kind::map ? map_workers_ : reduce_workers_;
  const auto waiting = static_cast<int>(step_->tasks(kind).pending.size()) - count.starting;
  return std::max(kind == Kind::map ? waiting : std::min(waiting, reducers_allowed() - count.all), 0);
}

void JobCore::reconcile() {
  if (ended_) return;
  driver_.ask(Kind::map, containers_wanted(Kind::map), step_->pending_by_host());
  driver_.ask(Kind::reduce, containers_wanted(Kind::reduce), {});

  // Reducers may hold all the room while they wait for a lost map. Then it borrows theirs.
  auto homeless = map_workers_.all == 0 ? std::ssize(step_->maps.pending) : 0;
  for (auto worker = workers_.begin(); homeless > 0 && worker != workers_.end(); ++worker) {
    if (!worker->second.gathering || worker->second.leaving) continue;
    --homeless;
    if (!std::exchange(worker->second.must_abandon, true)) driver_.outputs_changed();
  }
}

// Tasks.

wire::NextTask JobCore::next_task(const std::string& container, const wire::NextTaskRequest& request, TimePoint now) {
  wire::NextTask next;
  const auto found = workers_.find(container);
  if (found == workers_.end() || ended_) return next;
  auto& worker = found->second;
  if (!request.__isset.finished) next.__set_request(job_.request);
  if (!std::exchange(worker.called, true) && !worker.leaving) --headcount(worker.kind).starting;
  barren_containers_ = 0;

  if (worker.task && request.finished.attempt_id == worker.task->attempt_id) settle(worker, request.finished, now);
  if (!worker.task && !ended_) {
    const auto kind = work_for(worker);
    kind ? assign(worker, *kind, now) : retire(worker);
  }
  if (worker.task) {
    next.__set_task(*worker.task);
    // These can be large, so no worker keeps a copy.
    if (next.task.name.is_map) next.task.cuts = job_.plan.stages.at(next.task.stage).cuts;
    next.task.previous_counters = previous_counters_;
  }
  reconcile();
  return next;
}

std::optional<Kind> JobCore::work_for(const Worker& worker) const {
  const bool maps_wait = !step_->maps.pending.empty();
  if (worker.leaving) return std::nullopt;
  if (worker.kind == Kind::map) {
    // Under slow start, maps make room for the reducers that are due, but never give up their last container.
    const bool makes_room = tuning_.slow_start && containers_wanted(Kind::reduce) > 0 && map_workers_.all > 1 &&
                            map_workers_.all + reduce_workers_.all >= slots_ &&
                            map_workers_.all + reducers_allowed() > slots_;
    return maps_wait && !makes_room ? std::optional(Kind::map) : std::nullopt;
  }
  if (maps_wait && map_workers_.all == 0) {
    const bool lost = step_->maps.all[*step_->maps.pending.begin()].attempts > 0;
    return lost ? std::optional(Kind::map) : std::nullopt;
  }
  const bool may_reduce = !step_->reduces.pending.empty() && reduce_workers_.all <= reducers_allowed();
  return may_reduce ? std::optional(Kind::reduce) : std::nullopt;
}

void JobCore::assign(Worker& worker, Kind kind, TimePoint now) {
  const auto& plan = job_.plan.stages.at(step_->stage);
  auto& task = worker.task.emplace();
  task.name.step = step_->number;
  task.name.is_map = kind == Kind::map;
  task.name.index = step_->take_pending(kind, worker.node.host);
  // Hadoop's shape has no place for a step, so tasks are numbered on from one to the next.
  task.attempt_id = fmt::format("attempt{}_{}_{:06}_{}", id_.job().substr(3), task.name.is_map ? 'm' : 'r',
                                std::int64_t{step_->number} * max_maps + task.name.index,
                                (master_attempt_ - 1) * attempts_per_master + step_->task(task.name).attempts++);
  task.stage = step_->stage;
  task.maps = step_->maps.size();
  task.reducers = plan.reducers;
  if (task.name.is_map) task.split = step_->splits[task.name.index];
  task.feeds_later_stage = plan.feeds_later_stage;
  task.output_folder = work_folder_.attempt_folder(task.attempt_id);
  worker.counts = true;
  worker.started = now;
  worker.progress = 0;
  ++report_.counters.at(job_group, task.name.is_map ? "Launched map tasks" : "Launched reduce tasks");
  if (std::ranges::count(task.split.hosts, worker.node.host) > 0)
    ++report_.counters.at(job_group, "Data-local map tasks");
}

void JobCore::on_progress(const std::string& container, const wire::TaskProgress& progress) {
  const auto worker = workers_.find(container);
  if (worker == workers_.end() || !worker->second.runs(progress.attempt_id)) return;
  worker->second.progress = progress.fraction >= 0 ? std::min(progress.fraction, 1.0) : 0;
  worker->second.status = progress.status;
}

void JobCore::settle(Worker& worker, const wire::TaskResult& result, TimePoint now) {
  const auto name = worker.task->name;
  const bool counts = worker.counts;
  worker.task.reset();
  worker.counts = worker.gathering = worker.must_abandon = false;
  worker.status.clear();
  worker.has_succeeded |= result.outcome == Outcome::SUCCEEDED;
  if (!counts) return;
  report_.peak_memory = std::max(report_.peak_memory, result.peak_memory_bytes);
  for (const auto& bad : result.bad_outputs) lose_output(bad.position, bad.reason, true);
  switch (result.outcome) {
    case Outcome::SUCCEEDED: succeeded(name, worker, result, now); break;
    case Outcome::ABANDONED:
      ++report_.counters.at(job_group, name.is_map ? "Killed map tasks" : "Killed reduce tasks");
      step_->make_pending(kind_of(name), name.index);
      break;
    default: failed(name, worker.node.name, result);
  }
  end_step(now);
}

void JobCore::succeeded(const wire::TaskName& name, const Worker& worker, const wire::TaskResult& result,
                        TimePoint now) {
  if (job_.__isset.replay && same_task(job_.replay, name)) {
    files_.clear();
    report_.counters.add(result.counters);
    return succeed();
  }
  auto& task = step_->task(name);
  step_->set_result(task, result);
  for (const auto& note : result.notes) report_.add_note(note);
  task.took = now - worker.started;
  ++step_->tasks(kind_of(name)).done;
  if (!name.is_map || step_->reduces.all.empty()) return;
  if (std::exchange(task.digest, result.digest).value_or(result.digest) != result.digest) restart_reducers();
  step_->announce(name.index, &worker.node, result.shuffle_file, result.index_offset);
  driver_.outputs_changed();
}

void JobCore::failed(const wire::TaskName& name, const std::string& node, const wire::TaskResult& result) {
  const auto who = describe_task(job_, step_->stage, name);
  const auto input = !result.input.empty() || !name.is_map ? result.input : step_->splits[name.index].label;
  report_.add_failure(who, node, input, result);
  ++report_.counters.at(job_group, name.is_map ? "Failed map tasks" : "Failed reduce tasks");
  auto& tasks = step_->tasks(kind_of(name));
  auto& task = step_->task(name);
  const int allowed = job_.__isset.replay ? 1 : name.is_map ? tuning_.map_attempts : tuning_.reduce_attempts;
  if (++task.failures < allowed && result.outcome != Outcome::FAILED_FOR_GOOD) {
    return step_->make_pending(kind_of(name), name.index);
  }
  const int percent = name.is_map ? tuning_.map_failure_percent : tuning_.reduce_failure_percent;
  if (!job_.__isset.replay && std::int64_t{100} * (tasks.left_out + 1) <= std::int64_t{percent} * tasks.size()) {
    ++tasks.left_out;
    step_->clear_result(task);
    ++tasks.done;
    report_.add_note(
        fmt::format("Left out {}{}{}: {}", who, input.empty() ? "" : ", which read ", input, result.message));
    if (!name.is_map || step_->reduces.all.empty()) return;
    if (task.digest) restart_reducers();
    step_->announce(name.index, nullptr, "", 0);
    return driver_.outputs_changed();
  }
  report_.replay = Replay{name, job_.request.slots, job_.request.map_memory}.str();
  auto message =
      fmt::format("{} failed{} on {}: {}", who, task.failures > 1 ? fmt::format(" {} times, last", task.failures) : "",
                  node, result.message);
  if (!input.empty()) message += "\n  input: " + input;
  if (const auto tail = last_lines(result.stderr_tail, 20); !tail.empty())
    message += fmt::format("\n  its stderr ends:\n{}", tail);
  fail(message);
}

// Map outputs.

void JobCore::on_bad_outputs(const std::string& container, const std::string& attempt,
                             const std::vector<wire::BadOutput>& bad) {
  const auto worker = workers_.find(container);
  if (ended_ || bad.empty() || worker == workers_.end() || !worker->second.runs(attempt)) return;
  for (const auto& output : bad) lose_output(output.position, output.reason, true);
  reconcile();
}

std::optional<wire::MapOutputs> JobCore::map_outputs(const std::string& container,
                                                     const wire::MapOutputsRequest& request) {
  const auto found = workers_.find(container);
  const bool counts = !ended_ && found != workers_.end() && found->second.runs(request.attempt_id);
  if (counts && request.complete) {
    found->second.gathering = found->second.must_abandon = false;
    reconcile();
    return wire::MapOutputs();
  }
  if (!counts || found->second.must_abandon) {
    wire::MapOutputs order;
    order.abandon = true;
    return order;
  }
  auto& worker = found->second;
  if (request.known_outputs < step_->announced()) {
    worker.gathering = false;
    return step_->outputs_after(request.known_outputs, request.known_files);
  }
  if (std::exchange(worker.gathering, true)) return std::nullopt;
  worker.must_abandon = worker.leaving;
  reconcile();
  return worker.must_abandon ? map_outputs(container, request) : std::nullopt;
}

std::set<std::string> JobCore::nodes_with_output() const {
  return ended_ || !step_ ? std::set<std::string>() : step_->nodes_with_output();
}

void JobCore::lose_output(int position, const std::string& reason, bool counts) {
  const auto map = ended_ ? std::nullopt : step_->withdraw(position);
  if (!map) return;
  wire::TaskName name;
  std::tie(name.step, name.is_map, name.index) = std::tuple(step_->number, true, *map);
  auto& task = step_->task(name);
  --step_->maps.done;
  // What it counted and wrote stands until another attempt has replaced it.
  report_.add_note(
      fmt::format("Ran {} again, because its output was lost: {}", describe_task(job_, step_->stage, name), reason));
  if (counts && ++task.losses > tuning_.map_attempts) {
    return fail(fmt::format("the output of {} was lost {} times: {}", describe_task(job_, step_->stage, name),
                            task.losses, reason));
  }
  step_->make_pending(Kind::map, *map);
}

/// A map has run again and given other records. Reducers that read the old ones would not agree with the rest.
void JobCore::restart_reducers() {
  for (auto& [container, worker] : workers_) {
    if (!worker.counts || worker.task->name.is_map) continue;
    worker.counts = worker.gathering = false;
    step_->make_pending(Kind::reduce, worker.task->name.index);
    retire(worker);
    driver_.release(container);
  }
  for (int index = 0; index < step_->reduces.size(); ++index) {
    auto& task = step_->reduces.all[index];
    if (!task.result) continue;
    driver_.discard({work_folder_.attempt_folder(task.result->attempt_id)});
    step_->clear_result(task);
    --step_->reduces.done;
    step_->make_pending(Kind::reduce, index);
  }
}

wire::Report JobCore::report() const {
  JobReport::Running running;
  for (const auto& [container, worker] : workers_) {
    if (!worker.counts) continue;
    (worker.task->name.is_map ? running.maps : running.reduces) += worker.progress;
    if (!worker.status.empty()) running.status = worker.status;
  }
  return report_.render(step_ ? &*step_ : nullptr, running);
}

}  // namespace heddle::mr
