#include "appmaster/mapreduce/step.h"

#include <algorithm>
#include <utility>

namespace heddle::mr {
namespace {

void put_varint(std::string& bytes, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
}

}  // namespace

Step::Step(int number, int stage, std::vector<wire::InputSplit> splits_in, int reducers, TimePoint now)
    : number(number), stage(stage), splits(std::move(splits_in)), started(now) {
  maps.all.resize(splits.size());
  reduces.all.resize(reducers);
  for (const auto kind : {Kind::map, Kind::reduce}) {
    for (int index = 0; index < tasks(kind).size(); ++index) make_pending(kind, index);
  }
}

void Step::set_result(TaskState& task, const wire::TaskResult& result) {
  clear_result(task);
  for (const auto& [group, members] : result.counters) {
    for (const auto& [name, value] : members) {
      auto& total = counters.at(group, name);
      add_to(total, value);
      const auto [entry, is_new] = counter_numbers_.try_emplace(&total, totals_.size());
      if (is_new) totals_.push_back(&total);
      put_varint(task.counted, entry->second);
      put_varint(task.counted, static_cast<std::uint64_t>(value));
    }
  }
  task.counted.shrink_to_fit();
  auto& kept = task.result.emplace();
  kept.attempt_id = result.attempt_id;
  kept.files = result.files;
  kept.next_stage_bytes = result.next_stage_bytes;
  kept.largest_key = result.largest_key;
  kept.largest_key_records = result.largest_key_records;
  // Far more than a report shows, since tasks end in any order and it shows the first.
  constexpr std::size_t most_printed = 8 << 20;
  if (printed_ < most_printed) kept.printed = result.printed;
  printed_ += kept.printed.size();
}

void Step::clear_result(TaskState& task) {
  for (std::string_view rest = task.counted; !rest.empty();) {
    auto& total = *totals_.at(take_varint(rest));
    add_to(total, static_cast<std::int64_t>(-take_varint(rest)));
  }
  task.counted.clear();
  if (task.result) printed_ -= task.result->printed.size();
  task.result.reset();
}

void Step::make_pending(Kind kind, int index) {
  tasks(kind).pending.insert(index);
  if (kind != Kind::map) return;
  for (const auto& host : splits[index].hosts) pending_on_[host].insert(index);
}

int Step::take_pending(Kind kind, const std::string& host) {
  const auto local = kind == Kind::map ? pending_on_.find(host) : pending_on_.end();
  auto& pending = tasks(kind).pending;
  const int index = local != pending_on_.end() && !local->second.empty() ? *local->second.begin() : *pending.begin();
  pending.erase(index);
  if (kind != Kind::map) return index;
  for (const auto& other : splits[index].hosts) pending_on_[other].erase(index);
  return index;
}

std::map<std::string, int> Step::pending_by_host() const {
  std::map<std::string, int> counts;
  for (const auto& [host, pending] : pending_on_) counts.emplace(host, static_cast<int>(pending.size()));
  return counts;
}

void Step::announce(int map, const wire::NodeAddress* node, const std::string& file, std::int64_t index_offset) {
  int file_number = -1;
  if (node != nullptr) {
    const auto [entry, is_new] = file_numbers_.emplace(file, static_cast<int>(outputs_.files.size()));
    file_number = entry->second;
    ++outputs_on_[node->name];
    if (is_new) {
      auto& location = outputs_.files.emplace_back();
      std::tie(location.node, location.shuffle_address, location.name) =
          std::tie(node->name, node->shuffle_address, file);
    }
  }
  outputs_.maps.push_back(map);
  outputs_.file_numbers.push_back(file_number);
  outputs_.index_offsets.push_back(index_offset);
}

std::optional<int> Step::withdraw(int position) {
  if (position < 0 || position >= announced() || outputs_.maps[position] < 0) return std::nullopt;
  if (const auto file = outputs_.file_numbers[position]; file >= 0) --outputs_on_[outputs_.files[file].node];
  return std::exchange(outputs_.maps[position], -1);
}

std::set<std::string> Step::nodes_with_output() const {
  std::set<std::string> nodes;
  for (const auto& [node, outputs] : outputs_on_) {
    if (outputs > 0) nodes.insert(nodes.end(), node);
  }
  return nodes;
}

std::vector<int> Step::positions_on(const std::string& node) const {
  std::vector<int> positions;
  for (int position = 0; position < announced(); ++position) {
    const auto file = outputs_.file_numbers[position];
    if (file >= 0 && outputs_.files[file].node == node) positions.push_back(position);
  }
  return positions;
}

wire::MapOutputs Step::outputs_after(int known_outputs, int known_files) const {
  constexpr std::int64_t most = 10'000;
  const auto slice = [](const auto& all, std::int64_t from, std::int64_t count) {
    from = std::clamp<std::int64_t>(from, 0, std::ssize(all));
    return std::vector(all.begin() + from, all.begin() + std::min(from + count, std::ssize(all)));
  };
  wire::MapOutputs news;
  news.files = slice(outputs_.files, known_files, INT32_MAX);
  news.maps = slice(outputs_.maps, known_outputs, most);
  news.file_numbers = slice(outputs_.file_numbers, known_outputs, most);
  news.index_offsets = slice(outputs_.index_offsets, known_outputs, most);
  return news;
}

}  // namespace heddle::mr
