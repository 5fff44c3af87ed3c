// Holds a map's records, and sorts them by partition and key. Equal keys keep the order in which they came.
//
// Records fill one arena from the front, and a word for each fills it from the back. The sort never moves a record.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "heddle/pages.h"
#include "mrruntime/sort/record.h"

namespace heddle::mr {

class SortBuffer {
 public:
  /// At most 4 GiB.
  explicit SortBuffer(std::size_t capacity);

  std::size_t capacity() const { return capacity_; }
  bool empty() const { return count_ == 0; }
  std::size_t count() const { return count_; }
  bool has_long_records() const { return used_ > count_ * padding * 3 / 4; }
  void clear() { used_ = count_ = 0; }

  /// Returns false if there is no room.
  bool add(std::uint32_t partition, std::string_view key, std::string_view value) {
    if (used_ + max_record_header + key.size() + value.size() + (count_ + 1) * bytes_per_entry > capacity_)
      return false;
    *(words_end_ - ++count_) = std::uint64_t{partition} << 32 | used_;
    used_ = write_record(arena_.data() + used_, key, value) - arena_.data();
    return true;
  }

  /// Groups the records by partition. Add no more until clear().
  void group(std::size_t partitions);
  /// Sorts one partition and returns where its records are. It is best used at once, while it is in the cache.
  std::span<const std::uint32_t> sort(std::size_t partition);
  const char* record_at(std::uint32_t offset) const { return arena_.data() + offset; }

 private:
  /// A word, an offset, and room to reorder the offsets.
  static constexpr std::size_t bytes_per_entry = 16;

  std::size_t capacity_;
  detail::Pages arena_;
  std::uint64_t* words_end_;
  std::size_t used_ = 0;
  std::size_t count_ = 0;
  std::uint32_t* offsets_ = nullptr;
  std::vector<std::uint32_t> partition_ends_;
};

}  // namespace heddle::mr
