#include "mrruntime/job/counters.h"

#include <fmt/core.h>

namespace heddle::mr {

std::int64_t& CounterSet::at(std::string_view group, std::string_view name) {
  const std::string group_key(group.substr(0, max_counter_name));
  const std::string key(name.substr(0, max_counter_name));
  if (const auto known = counters_.find(group_key); known != counters_.end()) {
    if (const auto counter = known->second.find(key); counter != known->second.end()) return counter->second;
  }
  const bool ours = group == framework_group || group == job_group || group == input_group || group == output_group;
  constexpr std::size_t kept_for_ours = 100;
  if (size_ >= max_counters + (ours ? kept_for_ours : 0)) {
    overflowed_ = true;
    return dropped_ = 0;
  }
  ++size_;
  return counters_[group_key][key];
}

void CounterSet::add(const wire::Counters& counters, std::int64_t sign) {
  for (const auto& [group, members] : counters) {
    for (const auto& [name, value] : members) {
      add_to(at(group, name), static_cast<std::int64_t>(static_cast<std::uint64_t>(value) * sign));
    }
  }
}

std::string CounterSet::note() const {
  return overflowed_ ? fmt::format("There were more than {} counters; the rest were dropped.", max_counters) : "";
}

std::int64_t counter_value(const wire::Counters& counters, const std::string& group, const std::string& name) {
  const auto members = counters.find(group.substr(0, max_counter_name));
  if (members == counters.end()) return 0;
  const auto counter = members->second.find(name.substr(0, max_counter_name));
  return counter == members->second.end() ? 0 : counter->second;
}

}  // namespace heddle::mr
