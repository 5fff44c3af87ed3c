#include "mrruntime/streaming/sorted_input.h"

#include "common/units.h"

namespace heddle::streaming {
namespace {

constexpr std::size_t feed_size = 128 * kib;

}  // namespace

bool SortedInput::read_record() {
  if (batch_.empty()) batch_ = sorted_.next_batch();
  if (batch_.empty()) return false;
  const auto& record = batch_.front();
  batch_ = batch_.subspan(1);
  pair_ = layout_.read(record.key(), record.value());
  copies_ = layout_.copies();
  if (!record.repeats_key && (groups_ == 0 || pair_.first != key_.bytes())) start_group(pair_.first);
  group_size_ += copies_;
  extra_copies_ += copies_ - 1;
  return true;
}

inline void SortedInput::append_pair() {
  if (is_binary(plan_.reduce_input)) {
    for (const auto datum : {pair_.first, pair_.second})
      write_datum(plan_.reduce_input, plan_.map_cut.io, datum, lines_);
    return;
  }
  lines_.append(pair_.first);
  if (const auto& separator = plan_.reduce_separator; plan_.reduce_input == Io::text) {
    separator.size() == 1 ? lines_.put(separator[0]) : lines_.append(separator);
    lines_.append(plan_.map_cut.io == Io::key_only ? "(null)" : pair_.second);  // As Hadoop writes no value.
  }
  lines_.put('\n');
}

std::string_view SortedInput::next_lines() {
  lines_.clear();
  while (lines_.size() < feed_size && (copies_ > 0 || read_record())) {
    const auto start = lines_.size();
    append_pair();
    --copies_;
    // Each pass doubles the copies.
    const auto size = lines_.size() - start;
    for (std::int64_t written = 1; copies_ > 0 && lines_.size() < feed_size;) {
      const auto more = std::min(written, copies_);
      char* const end = lines_.reserve(more * size);
      std::memcpy(end, end - more * size, more * size);
      lines_.advance(more * size);
      written += more;
      copies_ -= more;
    }
  }
  return lines_.bytes();
}

std::int64_t SortedInput::groups() {
  start_group("");
  return groups_ - 1;
}

void SortedInput::start_group(std::string_view key) {
  if (group_size_ > largest_) task_.note_large_group(key_.bytes(), largest_ = group_size_);
  ++groups_;
  group_size_ = 0;
  key_.clear();
  key_.append(key);
}

}  // namespace heddle::streaming
