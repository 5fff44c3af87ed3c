// Holds a map's records, and sorts them by partition and key. Equal keys keep the order in which they came.
//
// Random reads across a large buffer would cost more than all the rest of a sort. So records are dealt into buckets as
// they come, by partition and by ranges of keys that the first of them suggest. Each bucket is then sorted and read
// while it fits the cache. Ranges that prove to be poor cost only time.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "heddle/pages.h"
#include "mrruntime/sort/key_sort.h"
#include "mrruntime/sort/record.h"

namespace heddle::mr {

class SortBuffer {
 public:
  /// At most 2 GiB.
  SortBuffer(std::size_t capacity, std::size_t partitions);

  bool is_made_for(std::size_t capacity, std::size_t partitions) const {
    return capacity == capacity_ && partitions == partitions_;
  }
  bool empty() const { return count_ == 0; }
  std::size_t count() const { return count_; }
  /// `partitioner` must last until the buffer is next reset.
  void reset(const detail::Partitioner& partitioner);
  void clear();

  std::uint32_t partition_for(std::string_view key, std::string_view value) const;

  /// Returns false if there is no room.
  bool add(std::string_view key, std::string_view value) {
    const auto size = key.size() + value.size();
    const auto cost = size + size / 8 + overhead_per_record;
    if (cost > room_) return false;
    room_ -= cost;
    ++count_;
    if (size > largest_staged) [[unlikely]] {
      return add_large(key, value), true;
    }
    staged_end_ = write_record(staged_end_ + sizeof(std::uint32_t), key, value);
    if (staged_end_ >= staging_limit_) deal();
    return true;
  }

  /// Returns the number of buckets, whose order is that of their records. Add no more until clear().
  std::size_t seal();
  std::size_t partition_of(std::size_t bucket) const { return bucket >> range_bits_; }
  /// Sorts one bucket, and returns where its records are. Valid until the next call.
  std::span<const std::uint32_t> sort(std::size_t bucket);
  const char* record_at(std::uint32_t offset) const { return arena_.data() + offset; }

 private:
  /// Its header, its offset, and the sort's workspace.
  static constexpr std::size_t overhead_per_record = 4 + sizeof(std::uint32_t) + sort_workspace_per_record;
  static constexpr std::size_t largest_staged = 2048;

  /// Offsets in the arena.
  struct Stretch {
    std::uint32_t begin = 0;
    std::uint32_t end = 0;
  };
  /// Where a bucket's next record goes, and the end of the room there.
  struct Tip {
    std::uint32_t next = 0;
    std::uint32_t limit = 0;
  };
  struct Bucket {
    std::vector<Stretch> full;
    std::uint32_t open_begin = 0;  ///< Of the stretch that ends at its tip.
  };

  template <class Each>
  void for_each_staged(Each each) const;
  void choose_ranges();
  std::uint64_t head_of(std::size_t partition, const Record& record) const;
  std::size_t bucket_of(std::size_t partition, std::uint64_t head) const;
  void deal();
  void add_large(std::string_view key, std::string_view value);
  char* make_room(std::size_t bucket, std::size_t size);
  void close_stretch(std::size_t bucket);

  std::size_t capacity_;
  std::size_t partitions_;
  std::size_t chunk_size_;
  std::size_t staging_size_;
  detail::Pages arena_;
  const detail::Partitioner* partitioner_ = nullptr;
  std::size_t room_ = 0;
  std::size_t count_ = 0;

  // The arena starts with the records that are not dealt yet, each after room for its partition's number. Chunks
  // follow.
  char* staged_end_ = nullptr;
  char* staging_limit_ = nullptr;
  std::size_t chunks_end_ = 0;

  bool has_ranges_ = false;
  int range_bits_ = 0;
  /// By partition: what its sampled keys all start with, and for each range but the first, its least head.
  std::vector<std::string> shared_starts_;
  std::vector<std::uint64_t> least_heads_;
  std::vector<Tip> tips_;
  std::vector<Bucket> buckets_;
};

}  // namespace heddle::mr
