#include "resourcemanager/simulator/report.h"

#include <cmath>

#include "common/units.h"

namespace heddle::simulator {
namespace {

using Ratio = std::optional<double>;

Ratio ratio(double part, double all) { return all > 0 ? Ratio(part / all) : std::nullopt; }

Ratio utilisation(const Tally& tally, const Outcome& outcome) {
  return ratio(tally.core_seconds, outcome.seconds * static_cast<double>(outcome.capacity.millicores) / 1000);
}

Ratio locality(const Tally& tally, std::int64_t count) {
  return ratio(static_cast<double>(count), static_cast<double>(tally.on_node + tally.on_rack + tally.off_rack));
}

std::string percent(Ratio value) { return value ? fmt::format("{:.1f}%", 100 * *value) : "-"; }

std::string time_text(double seconds) { return format_duration(std::llround(1000 * seconds) * 1ms); }

json::value to_json(Ratio value) { return value ? json::value(*value) : json::value(); }

json::object to_json(const Tally& tally, const Outcome& outcome) {
  json::object fields;
  for (const auto& [name, count] :
       {std::pair("jobs", tally.jobs), {"tasks", tally.tasks}, {"yields", tally.yields}, {"kills", tally.kills}}) {
    fields[name] = count;
  }
  for (const auto& [name, list] :
       {std::pair("wait_seconds", &tally.waits), {"turnaround_seconds", &tally.turnarounds}}) {
    auto& points = fields[name].emplace_object();
    for (const auto& [key, fraction] : {std::pair("p50", 0.5), {"p90", 0.9}, {"p99", 0.99}, {"max", 1.0}}) {
      points[key] = percentile(*list, fraction);
    }
  }
  fields["core_seconds"] = tally.core_seconds;
  fields["lost_core_seconds"] = tally.lost_core_seconds;
  fields["utilisation"] = to_json(utilisation(tally, outcome));
  fields["fairness"] = to_json(ratio(tally.share_had, tally.share_due));
  fields["node_local"] = to_json(locality(tally, tally.on_node));
  fields["rack_local"] = to_json(locality(tally, tally.on_rack));
  return fields;
}

json::object to_json(const Outcome& outcome) {
  auto fields = to_json(outcome.all, outcome);
  fields["config"] = json_text(outcome.label);
  fields["nodes"] = outcome.nodes;
  fields["maps"] = outcome.maps;
  fields["grants"] = outcome.grants;
  fields["unfinished_jobs"] = outcome.unfinished;
  fields["simulated_seconds"] = outcome.seconds;
  json::array queues;
  for (const auto& queue : outcome.queues) {
    auto entry = to_json(queue, outcome);
    entry["name"] = queue.name;
    queues.emplace_back(std::move(entry));
  }
  fields["queues"] = std::move(queues);
  return fields;
}

}  // namespace

double percentile(const std::vector<double>& sorted, double fraction) {
  if (sorted.empty()) return 0;
  const auto rank = static_cast<std::size_t>(std::ceil(fraction * static_cast<double>(sorted.size())));
  return sorted[std::clamp<std::size_t>(rank, 1, sorted.size()) - 1];
}

std::string headline(const Outcome& outcome) {
  auto text = fmt::format("{}: {} and {} finished in {}, on {} with {}.", outcome.label,
                          format_count(outcome.all.jobs, "job"), format_count(outcome.all.tasks, "task"),
                          time_text(outcome.seconds), format_count(outcome.nodes, "node"), outcome.capacity.str());
  if (outcome.unfinished == 0) return text;
  return fmt::format("{} {} never did{}", text, format_count(outcome.unfinished, "job"),
                     outcome.first_refusal.empty() ? "." : ": " + outcome.first_refusal);
}

std::vector<std::vector<std::string>> table_rows(const std::vector<Outcome>& outcomes) {
  std::vector<std::vector<std::string>> rows = {{"QUEUE", "CONFIG", "JOBS", "WAIT P50", "P90", "P99", "TURNAROUND P50",
                                                 "P99", "UTILISATION", "FAIRNESS", "LOCAL", "YIELDS", "KILLS"}};
  const auto add = [&](const Tally& tally, const Outcome& outcome) {
    const auto time = [](const std::vector<double>& times, double at) {
      return times.empty() ? "-" : time_text(percentile(times, at));
    };
    auto& row = rows.emplace_back();
    for (auto cell :
         {tally.name, outcome.label, format_count(tally.jobs), time(tally.waits, 0.5), time(tally.waits, 0.9),
          time(tally.waits, 0.99), time(tally.turnarounds, 0.5), time(tally.turnarounds, 0.99),
          percent(utilisation(tally, outcome)), percent(ratio(tally.share_had, tally.share_due)),
          percent(locality(tally, tally.on_node)), format_count(tally.yields), format_count(tally.kills)}) {
      row.push_back(std::move(cell));
    }
  };
  std::set<std::string> shown;
  for (const auto& first : outcomes) {
    for (const auto& named : first.queues) {
      if (!shown.insert(named.name).second) continue;
      for (const auto& outcome : outcomes) {
        const auto queue = std::ranges::find(outcome.queues, named.name, &Tally::name);
        if (queue != outcome.queues.end()) add(*queue, outcome);
      }
    }
  }
  for (const auto& outcome : outcomes) {
    if (shown.size() > 1) add(outcome.all, outcome);
  }
  for (auto& row : rows) {
    if (outcomes.size() == 1) row.erase(row.begin() + 1);
  }
  return rows;
}

json::object to_json(const std::vector<Outcome>& outcomes) {
  auto fields = to_json(outcomes.front());
  json::array others;
  for (std::size_t i = 1; i < outcomes.size(); ++i) others.emplace_back(to_json(outcomes[i]));
  fields["compared"] = std::move(others);
  return fields;
}

}  // namespace heddle::simulator
