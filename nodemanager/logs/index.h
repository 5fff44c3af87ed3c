// Which task wrote which part of a stream: a line "start size state name" for each task that wrote anything.
// A task that is still writing has the state '+', and a later line replaces its own. A line is stored before the bytes
// that it covers, so bytes that no line covers are the container's own.
#pragma once

#include "common/task_marks.h"
#include "nodemanager/logs/segments.h"

namespace heddle::nm {

struct IndexEntry {
  std::int64_t start = 0;
  std::int64_t size = 0;
  task_marks::Kind state = task_marks::Kind::begin;
  std::string task;

  bool is_open() const { return state == task_marks::Kind::begin; }
  std::string line() const;
  static std::optional<IndexEntry> parse(std::string_view line);
};

/// Divides a stream among its tasks, from a place where an earlier walk stopped.
class TaskWalk {
 public:
  struct Part {
    std::int64_t start = 0;
    std::int64_t end = 0;
    const IndexEntry* entry = nullptr;  ///< Null for the container's own output.
    bool complete = false;              ///< It will not grow.
  };

  /// `size` is the stream's, taken before this call. With no `index`, all of it is the container's own.
  TaskWalk(std::optional<LineReader> index, std::int64_t offset, std::int64_t index_offset, std::int64_t size,
           bool ended);

  Part part() const;
  /// Moves on within the part. Returns whether that finished it and another follows.
  bool advance(std::int64_t to);
  std::int64_t offset() const { return offset_; }
  std::int64_t index_offset() const { return index_offset_; }

 private:
  void load_entry();

  std::optional<LineReader> index_;
  std::optional<IndexEntry> entry_;
  std::int64_t offset_;
  std::int64_t index_offset_;  ///< Of the line of entry_.
  std::int64_t next_index_offset_;
  std::int64_t size_;
  bool ended_;
};

}  // namespace heddle::nm
