#include "appmaster/shell/array_report.h"

#include <algorithm>

#include "appmaster/shell/causes.h"
#include "appmaster/shell/indexes.h"
#include "appmaster/shell/plan.h"
#include "common/text.h"

namespace heddle::shell {
namespace {

// JSON may spell a byte in six, so a group takes at most 14 KB.
constexpr std::size_t max_groups = 10;
constexpr std::size_t longest_indexes = 2000;
constexpr std::size_t longest_tail = 1024;
constexpr std::size_t longest_text = 450;
constexpr int example_lines = 10;

struct Group {
  Outcome ending = outcome::succeeded;
  std::int64_t count = 0;
  IndexWriter indexes{longest_indexes};
};

std::string cause_of(Outcome ending, const wire::FailureDetail& detail, const wire::RunPlan& plan) {
  if (ending == outcome::timed_out) return timeout_cause(plan.timeout_millis);
  auto message = detail.message.substr(0, longest_text);
  if (ending == outcome::out_of_memory) return memory_cause(message);
  if (!message.empty()) return message;
  return ending == outcome::not_runnable ? "could not start" : outcome::status_of(ending).str();
}

json::object to_json(Group& group, const wire::RunPlan& plan, const ArrayTasks& tasks, const ArrayCore& core) {
  json::object fields = {{"cause", "other causes"}, {"count", group.count}, {"indexes", group.indexes.finish()}};
  const auto found = core.examples().find(group.ending);
  if (found == core.examples().end()) return fields;
  const auto& example = found->second;
  const auto tail = last_lines(example.detail.stderr_tail, example_lines);
  fields["cause"] = json_text(cause_of(group.ending, example.detail, plan));
  fields["example"] = {{"index", tasks.index(example.position)},
                       {"node", json_text(example.node)},
                       {"line", json_text(tasks.line(example.position).substr(0, longest_text))},
                       {"stderr_tail", json_text(tail.substr(tail.size() - std::min(tail.size(), longest_tail)))}};
  return fields;
}

/// The commonest causes first. The last group holds all that have none of their own.
json::array failed_tasks(const wire::RunPlan& plan, const ArrayTasks& tasks, const ArrayCore& core) {
  if (core.counts().failed == 0) return {};
  const auto& outcomes = core.outcomes();
  std::vector<std::int64_t> counts(outcome::unselected + 1);
  for (const auto ending : outcomes) ++counts[ending];
  std::vector<Group> groups;
  for (const auto& [ending, example] : core.examples()) groups.push_back({ending});
  std::ranges::stable_sort(groups, std::greater(), [&](const Group& group) { return counts[group.ending]; });
  groups.resize(std::min(groups.size(), max_groups));
  std::vector<std::size_t> group_of(counts.size(), groups.size());
  for (std::size_t i = 0; i < groups.size(); ++i) group_of[groups[i].ending] = i;
  groups.emplace_back();
  for (std::size_t task = 0; task < outcomes.size(); ++task) {
    if (!outcome::is_failure(outcomes[task])) continue;
    auto& group = groups[group_of[outcomes[task]]];
    ++group.count;
    group.indexes.add(tasks.index(task));
  }
  json::array listed;
  for (auto& group : groups) {
    if (group.count > 0) listed.push_back(to_json(group, plan, tasks, core));
  }
  return listed;
}

TaskSet unfinished(const std::vector<Outcome>& outcomes) {
  TaskSet tasks(outcomes.size());
  for (std::size_t task = 0; task < outcomes.size(); ++task) {
    tasks[task] = outcomes[task] != outcome::succeeded && outcomes[task] != outcome::unselected;
  }
  return tasks;
}

}  // namespace

wire::Report array_report(const wire::RunPlan& plan, const ArrayTasks& tasks, const ArrayCore& core,
                          const Warnings& warnings, bool last) {
  const auto& counts = core.counts();
  const auto ended = counts.succeeded + counts.failed;
  const auto running = last ? 0 : core.running();
  auto fields = retry_fields(plan, pack(unfinished(core.outcomes())));
  fields["status"] =
      fmt::format("{} of {} done, {}{} running", format_count(ended), format_count(counts.selected, "task"),
                  counts.failed > 0 ? format_count(counts.failed) + " failed, " : "", format_count(running));
  fields["tasks"] = {{"total", counts.selected},  {"succeeded", counts.succeeded},
                     {"failed", counts.failed},   {"running", running},
                     {"retried", counts.retried}, {"not_run", counts.selected - ended - running}};
  fields["failed_tasks"] = failed_tasks(plan, tasks, core);
  fields["complete"] = last;
  warnings.add_to(fields);
  if (counts.peak_memory > 0) fields["peak_memory_bytes"] = counts.peak_memory;
  if (counts.retried > 0) {
    fields["notes"] = json::array{
        json::string(fmt::format("{} failed, and the task was tried again.", format_count(counts.retried, "attempt")))};
  }
  wire::Report report;
  report.progress = static_cast<double>(ended) / static_cast<double>(std::max<std::int64_t>(counts.selected, 1));
  report.json = json::serialize(fields);
  return report;
}

}  // namespace heddle::shell
