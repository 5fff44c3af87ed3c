#include "appmaster/mapreduce/job_report.h"

#include <algorithm>

#include "common/error.h"
#include "common/json.h"
#include "common/text.h"
#include "common/units.h"

namespace heddle::mr {
namespace {

constexpr std::size_t max_notes = 50;
constexpr std::size_t max_failures = 20;
constexpr std::size_t max_printed = 64 * kib;
constexpr std::size_t max_text = 2 * kib;
/// Nobody wonders why a step took less than this.
constexpr Duration noticeable = 200ms;

std::string stage_name(const wire::JobDescription& job, int stage) {
  const auto& name = job.plan.stages.at(stage).name;
  return name.empty() ? fmt::format("stage {}", stage + 1) : name;
}

/// The task that took longest.
const TaskState* slowest(const Tasks& tasks) {
  const auto found = std::ranges::max_element(tasks.all, {}, &TaskState::took);
  return found != tasks.all.end() && found->result ? &*found : nullptr;
}

Duration mean_of_others(const Tasks& tasks, const TaskState& one, int slots) {
  Duration others{};
  for (const auto& task : tasks.all) others += &task == &one ? Duration() : task.took;
  return others / std::max(slots - 1, 1);
}

json::object to_json(const wire::Counters& counters) {
  json::object groups;
  for (const auto& [group, members] : counters) {
    auto& object = groups[json_text(trim(group))];
    if (!object.is_object()) object.emplace_object();
    for (const auto& [name, value] : members) object.as_object()[json_text(trim(name))] = value;
  }
  return groups;
}

}  // namespace

std::string describe_task(const wire::JobDescription& job, int stage, const wire::TaskName& name) {
  const auto task = fmt::format("{} {}", name.is_map ? "map" : "reducer", name.index);
  return job.plan.stages.size() == 1 ? task : fmt::format("{} of {}", task, stage_name(job, stage));
}

json::object first_report(const wire::JobDescription& job) {
  if (job.request.output.empty() || job.__isset.replay) return {};
  return {{"output", json_text(job.request.output)}, {"work_folder", json_text(job.work_folder)}};
}

JobReport::JobReport(const wire::JobDescription& job) : job_(job), stages_(job.plan.stages.size()) {
  for (const auto& note : job.plan.notes) add_note(note);
}

void JobReport::add_note(const std::string& note) {
  const auto bounded = note.substr(0, max_text);
  if (!note.empty() && notes_.size() < max_notes && std::ranges::count(notes_, bounded) == 0) notes_.push_back(bounded);
}

void JobReport::add_failure(const std::string& task, const std::string& node, const std::string& input,
                            const wire::TaskResult& result) {
  const auto tail = last_lines(result.stderr_tail, 20);
  Failure failure{task, node, input.substr(0, max_text), result.message.substr(0, max_text),
                  std::string(tail.substr(tail.size() - std::min(tail.size(), max_text)))};
  const auto same = std::ranges::find_if(failures_, [&](const Failure& known) {
    return known.message == failure.message && known.stderr_tail == failure.stderr_tail;
  });
  if (same != failures_.end()) return void(++same->count);
  if (failures_.size() < max_failures) failures_.push_back(std::move(failure));
}

wire::Counters JobReport::add_step(const Step& step, TimePoint now) {
  const auto& total = step.counters;
  for (const auto* tasks : {&step.maps, &step.reduces}) {
    for (const auto& task : tasks->all) {
      if (task.result) printed.append(task.result->printed, 0, max_printed - printed.size());
    }
  }
  counters.add(total.all());
  add_note(total.note());
  add_note(counters.note());
  auto& stage = stages_.at(step.stage);
  ++stage.rounds;
  stage.maps += step.maps.size();
  stage.reduces += step.reduces.size();
  stage.took += now - step.started;
  note_slow_map(step, now - step.started);
  note_hot_key(step, now - step.started, counter_value(total.all(), framework_group, "Reduce input records"));
  return total.all();
}

void JobReport::note_slow_map(const Step& step, Duration took) {
  const auto* map = slowest(step.maps);
  if (map == nullptr || job_.request.slots < 2 || took < noticeable || 4 * map->took < took ||
      map->took < 2 * mean_of_others(step.maps, *map, job_.request.slots)) {
    return;
  }
  const auto& split = step.splits.at(map - step.maps.all.data());
  if (split.unsplittable.empty()) return;
  add_note(
      fmt::format("{} held the job up for {}: its compression lets only one task read it. Split it into several "
                  "files, or use bzip2.",
                  split.unsplittable, format_duration(map->took)));
}

void JobReport::note_hot_key(const Step& step, Duration took, std::int64_t records) {
  if (step.reduces.size() < 2 || took < noticeable) return;
  const wire::TaskResult* hottest = nullptr;
  for (const auto& task : step.reduces.all) {
    if (task.result && (hottest == nullptr || task.result->largest_key_records > hottest->largest_key_records)) {
      hottest = &*task.result;
    }
  }
  // It is hot if it alone is more than a reducer's fair share.
  if (hottest == nullptr || hottest->largest_key_records <= records / step.reduces.size()) return;
  add_note(
      fmt::format("The key '{}' held the job up: one reducer had to take its {} ({}% of all). Combine them in the "
                  "maps, or split the "
                  "key.",
                  printable(hottest->largest_key), format_count(hottest->largest_key_records, "record"),
                  100 * hottest->largest_key_records / std::max<std::int64_t>(records, 1)));
}

wire::Report JobReport::render(const Step* current, const Running& running) const {
  auto fields = first_report(job_);
  wire::Report report;
  report.progress = 1;
  if (current != nullptr) {
    const auto share = [](const Tasks& tasks, double under_way) {
      return tasks.all.empty() ? 1 : std::clamp((tasks.done + under_way) / tasks.size(), 0.0, 1.0);
    };
    const auto maps = share(current->maps, running.maps);
    const auto reduces = current->reduces.all.empty() ? maps : share(current->reduces, running.reduces);
    report.progress = (current->stage + (maps + reduces) / 2) / static_cast<double>(stages_.size());
    std::string status;
    if (stages_.size() > 1) status = stage_name(job_, current->stage) + ": ";
    if (const auto rounds = stages_.at(current->stage).rounds; rounds > 0)
      status += fmt::format("round {}, ", rounds + 1);
    status += fmt::format("map {}%", static_cast<int>(100 * maps));
    if (!current->reduces.all.empty()) status += fmt::format(" reduce {}%", static_cast<int>(100 * reduces));
    fields["status"] = json_text(status);
    if (!running.status.empty()) fields["task_status"] = json_text(running.status);
  }
  auto& stages = fields["stages"].emplace_array();
  for (std::size_t index = 0; index < stages_.size(); ++index) {
    const auto& stage = stages_[index];
    stages.push_back({{"name", json_text(stage_name(job_, static_cast<int>(index)))},
                      {"rounds", stage.rounds},
                      {"maps", stage.maps},
                      {"reduces", stage.reduces},
                      {"millis", to_millis(stage.took)}});
  }
  fields["counters"] = to_json(counters.all());
  auto& failures = fields["failures"].emplace_array();
  for (const auto& failure : failures_) {
    failures.push_back({{"task", json_text(failure.task)},
                        {"node", failure.node},
                        {"input", json_text(failure.input)},
                        {"message", json_text(failure.message)},
                        {"stderr", json_text(failure.stderr_tail)},
                        {"count", failure.count}});
  }
  auto& notes = fields["notes"].emplace_array();
  for (const auto& note : notes_) notes.emplace_back(json_text(note));
  if (!printed.empty()) fields["printed"] = json_text(printed);
  if (!replay.empty()) fields["replay"] = replay;
  fields["peak_memory_bytes"] = peak_memory;
  report.json = json::serialize(fields);
  // Escaping can make users' text six times as long, and the outcome matters more than its details.
  for (const char* bulky : {"counters", "failures", "notes"}) {
    if (std::ssize(report.json) <= mib) break;
    fields.erase(bulky);
    report.json = json::serialize(fields);
  }
  return report;
}

}  // namespace heddle::mr
