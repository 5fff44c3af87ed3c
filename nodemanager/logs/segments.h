// A stream of any length in bounded room. It is stored in segments, and those in its middle are removed.
#pragma once

#include <deque>
#include <limits>

#include "nodemanager/logs/folder.h"

namespace heddle::nm {

constexpr std::int64_t no_offset = std::numeric_limits<std::int64_t>::max();

struct Segment {
  std::int64_t start = 0;
  std::int64_t end = 0;
};

/// Keeps the first and the last half of `limit` bytes. Makes no file before the first byte.
class SegmentWriter {
 public:
  SegmentWriter(std::string folder, std::string name, std::int64_t limit);

  /// Cuts nothing from `keep_from` on. What cannot be written becomes a gap.
  void append(std::string_view bytes, std::int64_t keep_from = no_offset);
  std::int64_t size() const { return size_; }
  /// The errno of a write that failed, or 0.
  int error() const { return error_; }

 private:
  void start_segment(std::int64_t keep_from);

  std::string folder_;
  std::string name_;
  std::int64_t segment_size_;
  std::int64_t head_size_;
  std::int64_t tail_size_;
  std::optional<LogFolder> segments_;
  std::deque<Segment> tail_;
  Segment current_;
  File file_;
  std::int64_t size_ = 0;
  int error_ = 0;
};

/// The stream as it was when this was made, less what is cut meanwhile.
class SegmentReader {
 public:
  SegmentReader(const LogFolder& folder, std::string name);

  bool exists() const { return !segments_.empty(); }
  std::int64_t size() const { return exists() ? segments_.back().end : 0; }
  /// The first stretch in [from, to) that is kept, within one segment. {to, to} if there is none.
  Segment kept(std::int64_t from, std::int64_t to) const;
  /// Appends up to `most` bytes of that stretch to `out`, and returns where they lay.
  Segment read(std::int64_t from, std::int64_t to, std::int64_t most, std::string& out);
  /// Where the last `count` lines of [from, to) start, or the gap that comes first.
  std::int64_t start_of_last_lines(std::int64_t from, std::int64_t to, std::int64_t count);

  std::int64_t disk_usage() const;
  /// Removes what lies before `keep_from`, except for the first segment and the last two.
  void shed(std::int64_t keep_from) const;

 private:
  std::size_t first_past(std::int64_t offset) const;

  const LogFolder& folder_;
  std::string name_;
  std::optional<LogFolder> more_;
  std::vector<Segment> segments_;
  File file_;
  std::int64_t file_start_ = -1;
};

/// The whole lines of a stream whose lines are short. Those that a gap has touched are left out.
class LineReader {
 public:
  struct Line {
    std::string_view text;  ///< Valid until the next call.
    std::int64_t start = 0;
    std::int64_t end = 0;
  };

  LineReader(const LogFolder& folder, std::string name, std::int64_t offset)
      : stream_(folder, std::move(name)), offset_(offset) {}

  std::optional<Line> next();
  std::int64_t size() const { return stream_.size(); }

 private:
  SegmentReader stream_;
  std::string buffer_;
  std::size_t used_ = 0;
  std::int64_t offset_;  ///< Of the buffer's end.
  bool broken_ = false;  ///< The start of this line is gone.
};

}  // namespace heddle::nm
