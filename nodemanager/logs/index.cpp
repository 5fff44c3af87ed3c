#include "nodemanager/logs/index.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.h"

namespace heddle::nm {

std::string IndexEntry::line() const {
  return fmt::format("{} {} {} {}\n", start, size, static_cast<char>(state), task);
}

std::optional<IndexEntry> IndexEntry::parse(std::string_view line) {
  IndexEntry entry;
  for (auto* number : {&entry.start, &entry.size}) {
    const auto end = line.find(' ');
    *number = to_number<std::int64_t>(line.substr(0, end)).value_or(-1);
    if (end == std::string_view::npos || *number < 0 || *number > no_offset / 2) return std::nullopt;
    line.remove_prefix(end + 1);
  }
  if (line.size() < 2 || line[1] != ' ') return std::nullopt;
  entry.state = static_cast<task_marks::Kind>(line[0]);
  entry.task = line.substr(2, task_marks::max_name);
  return entry;
}

TaskWalk::TaskWalk(std::optional<LineReader> index, std::int64_t offset, std::int64_t index_offset, std::int64_t size,
                   bool ended)
    : index_(std::move(index)),
      offset_(offset),
      index_offset_(index_offset),
      next_index_offset_(index_offset),
      size_(std::max(size, offset)),
      ended_(ended) {
  load_entry();
}

void TaskWalk::load_entry() {
  entry_.reset();
  index_offset_ = next_index_offset_;
  while (index_ && (!entry_ || entry_->is_open())) {
    const auto line = index_->next();
    if (!line) break;
    auto entry = IndexEntry::parse(line->text);
    if (!entry) continue;
    entry_ = std::move(entry);
    index_offset_ = line->start;
    next_index_offset_ = line->end;
  }
}

TaskWalk::Part TaskWalk::part() const {
  const bool is_own = !entry_ || entry_->start > offset_;
  auto end = no_offset;
  if (entry_ && is_own) end = entry_->start;
  if (!is_own && !entry_->is_open()) end = entry_->start + entry_->size;
  return {offset_, std::clamp(end, offset_, size_), is_own ? nullptr : &*entry_, ended_ || end <= size_};
}

bool TaskWalk::advance(std::int64_t to) {
  const auto current = part();
  offset_ = to;
  if (to < current.end || !current.complete) return false;
  if (current.entry == nullptr) return entry_ && entry_->start <= offset_;
  load_entry();
  return true;
}

}  // namespace heddle::nm
