#include "nodemanager/logs/segments.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace heddle::nm {
namespace {

constexpr std::int64_t block_size = 4 * kib;
constexpr std::int64_t read_size = 64 * kib;

}  // namespace

SegmentWriter::SegmentWriter(std::string folder, std::string name, std::int64_t limit)
    : folder_(std::move(folder)),
      name_(std::move(name)),
      segment_size_(std::max(limit / 64, block_size)),
      head_size_(limit / 2 / segment_size_ * segment_size_),
      tail_size_(limit - head_size_) {}

void SegmentWriter::append(std::string_view bytes, std::int64_t keep_from) {
  const auto end = size_ + std::ssize(bytes);
  try {
    while (size_ < end) {
      if (!file_ || size_ == current_.start + segment_size_) start_segment(keep_from);
      const auto part = bytes.substr(0, current_.start + segment_size_ - size_);
      file_.write(part);
      bytes.remove_prefix(part.size());
      current_.end = size_ += std::ssize(part);
    }
  } catch (const Error&) {
    error_ = errno != 0 ? errno : EIO;
    size_ = end;
    try {
      start_segment(keep_from);  // Even a full disk takes an empty file, and that shows readers the gap.
    } catch (const Error&) {
      file_ = {};
    }
  }
}

void SegmentWriter::start_segment(std::int64_t keep_from) {
  if (file_ && current_.start > 0) {
    if (current_.end == current_.start) {
      segments_->remove(std::to_string(current_.start));
    } else if (current_.start >= head_size_) {
      tail_.push_back(current_);
    }
  }
  file_ = {};
  current_ = {size_, size_};
  if (size_ == 0) return void(file_ = LogFolder::open(folder_, true)->create(name_));
  if (!segments_) segments_ = LogFolder::open(folder_, true)->subfolder(name_ + segments_ending, true);
  file_ = segments_->create(std::to_string(size_));
  while (!tail_.empty() && size_ + segment_size_ - tail_.front().start > tail_size_ && tail_.front().end <= keep_from) {
    segments_->remove(std::to_string(tail_.front().start));
    tail_.pop_front();
  }
}

/// Sizes are taken after the listing, when every segment but the last is complete.
SegmentReader::SegmentReader(const LogFolder& folder, std::string name)
    : folder_(folder), name_(std::move(name)), more_(folder.subfolder(name_ + segments_ending)) {
  std::vector<std::int64_t> starts;
  for (const auto& entry : more_ ? more_->names() : std::vector<std::string>()) {
    if (const auto start = to_number<std::int64_t>(entry); start > 0 && start < no_offset / 2) starts.push_back(*start);
  }
  std::ranges::sort(starts);
  if (const auto head = folder.size_of(name_)) segments_.push_back({0, *head});
  for (const auto start : starts) {
    // A listing may miss an entry that was made while it ran.
    while (size() < start) {
      const auto missed = more_->size_of(std::to_string(size())).value_or(0);
      if (missed == 0) break;
      segments_.push_back({size(), size() + missed});
    }
    if (start >= size()) segments_.push_back({start, start + more_->size_of(std::to_string(start)).value_or(0)});
  }
}

std::size_t SegmentReader::first_past(std::int64_t offset) const {
  auto found = std::ranges::upper_bound(segments_, offset, {}, &Segment::end);
  while (found != segments_.end() && found->start == found->end) ++found;
  return found - segments_.begin();
}

Segment SegmentReader::kept(std::int64_t from, std::int64_t to) const {
  const auto at = first_past(from);
  if (at == segments_.size() || segments_[at].start >= to || from >= to) return {to, to};
  return {std::max(from, segments_[at].start), std::min(to, segments_[at].end)};
}

Segment SegmentReader::read(std::int64_t from, std::int64_t to, std::int64_t most, std::string& out) {
  while (true) {
    const auto [start, end] = kept(from, to);
    const auto wanted = std::min(end - start, most);
    if (wanted <= 0) return {start, start};
    const auto segment = segments_[first_past(start)];
    if (std::exchange(file_start_, segment.start) != segment.start) {
      file_ = segment.start == 0 ? folder_.read(name_) : more_->read(std::to_string(segment.start));
    }
    const auto used = out.size();
    out.resize(used + wanted);
    const auto count = file_ ? file_.read_at(start - segment.start, out.data() + used, wanted) : 0;
    out.resize(used + count);
    if (count > 0) return {start, start + static_cast<std::int64_t>(count)};
    from = end;
  }
}

std::int64_t SegmentReader::start_of_last_lines(std::int64_t from, std::int64_t to, std::int64_t count) {
  if (count <= 0) return to;
  std::string bytes;
  // The last byte belongs to the last line, whatever it is.
  for (auto end = to - 1; end > from; end -= std::ssize(bytes)) {
    const auto at = first_past(end - 1);
    if (at == segments_.size()) return from;
    if (segments_[at].start >= end) return at == 0 ? from : std::max(from, segments_[at - 1].end);
    const auto start = std::max({from, segments_[at].start, end - read_size});
    bytes.clear();
    if (read(start, end, read_size, bytes).end != end || bytes.empty()) return start;
    for (auto found = bytes.size(); found > 0 && (found = bytes.rfind('\n', found - 1)) != std::string::npos;) {
      if (--count == 0) return start + static_cast<std::int64_t>(found) + 1;
    }
  }
  return from;
}

std::int64_t SegmentReader::disk_usage() const {
  std::int64_t usage = 0;
  for (const auto [start, end] : segments_) usage += (end - start + block_size - 1) / block_size * block_size;
  return usage;
}

void SegmentReader::shed(std::int64_t keep_from) const {
  for (std::size_t i = 1; i + 2 < segments_.size() && segments_[i].end <= keep_from; ++i) {
    more_->remove(std::to_string(segments_[i].start));
  }
}

std::optional<LineReader::Line> LineReader::next() {
  constexpr std::size_t longest = 4 * kib;
  while (true) {
    if (const auto end = buffer_.find('\n', used_); end != std::string::npos) {
      const auto text = std::string_view(buffer_).substr(used_, end - used_);
      const auto start = offset_ - static_cast<std::int64_t>(buffer_.size() - std::exchange(used_, end + 1));
      if (!std::exchange(broken_, false)) return Line{text, start, start + std::ssize(text) + 1};
      continue;
    }
    if (offset_ >= size()) return std::nullopt;
    buffer_.erase(0, std::exchange(used_, 0));
    const auto unfinished = buffer_.size();
    const auto got = stream_.read(offset_, size(), read_size, buffer_);
    if (got.start != offset_ || unfinished > longest) {
      buffer_.erase(0, unfinished);
      broken_ = true;
    }
    offset_ = got.end;
  }
}

}  // namespace heddle::nm
