// Sorted records as pairs, and as the lines that a combiner or reducer reads.
#pragma once

#include "mrruntime/streaming/plan.h"

namespace heddle::streaming {

class SortedInput {
 public:
  SortedInput(const Plan& plan, Task& task, mr::RecordStream& sorted)
      : plan_(plan), task_(task), sorted_(sorted), layout_(plan.layout) {}

  template <class Each>
  void for_all(Each&& each) {
    while (read_record()) {
      for (; copies_ > 0; --copies_) each(pair_);
    }
  }

  /// Valid until the next call. Empty at the end.
  std::string_view next_lines();
  /// Call it once, at the end.
  std::int64_t groups();
  /// How many more pairs there were than records.
  std::int64_t extra_copies() const { return extra_copies_; }

 private:
  bool read_record();
  void append_pair();
  void start_group(std::string_view key);

  const Plan& plan_;
  Task& task_;
  mr::RecordStream& sorted_;
  Layout layout_;
  std::span<const mr::Record> batch_;
  Pair pair_;
  std::int64_t copies_ = 0;  ///< Of pair_, still to be given.
  std::int64_t extra_copies_ = 0;
  Encoder lines_;

  Encoder key_;
  std::int64_t groups_ = 0;
  std::int64_t group_size_ = 0;
  std::int64_t largest_ = 1000;
};

}  // namespace heddle::streaming
