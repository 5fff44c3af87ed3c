#include "mrruntime/sort/sort_buffer.h"

#include <array>
#include <utility>

#include "common/error.h"
#include "common/units.h"
#include "mrruntime/sort/simd.h"

namespace heddle::mr {
namespace {

/// More would lose as much in dealing as they gain in sorting.
constexpr std::size_t usual_buckets = 512;
/// The first records, from which the ranges are chosen. A map with no more than this needs none.
constexpr std::size_t sample_size = 768 * kib;
constexpr std::size_t batch_size = 64 * kib;
constexpr std::size_t longest_shared_start = 256;
/// copy_padded may write this far past a record.
constexpr std::size_t chunk_slack = padding;

std::size_t round_up(std::size_t size) { return (size + padding - 1) / padding * padding; }

/// Chunks that are only begun may take a 16th of the buffer.
std::size_t chunk_size_for(std::size_t capacity, std::size_t partitions) {
  return round_up(std::clamp<std::size_t>(capacity / 16 / std::max(partitions, usual_buckets), 512, 32 * kib)) +
         chunk_slack;
}

}  // namespace

SortBuffer::SortBuffer(std::size_t capacity, std::size_t partitions)
    : capacity_(capacity),
      partitions_(partitions),
      chunk_size_(chunk_size_for(capacity, partitions)),
      staging_size_(std::min(sample_size, capacity / 16)),
      // More than can be used, which costs nothing.
      arena_(round_up(capacity + capacity / 2 + std::max(partitions, usual_buckets) * chunk_size_ + 64 * kib), true) {}

void SortBuffer::reset(const detail::Partitioner& partitioner) {
  partitioner_ = &partitioner;
  clear();
}

std::uint32_t SortBuffer::partition_for(std::string_view key, std::string_view value) const {
  if (partitions_ == 1) return 0;
  const int partition = (*partitioner_)(key, value);
  if (static_cast<std::size_t>(partition) < partitions_) return partition;
  throw Error(Code::invalid, "the partitioner chose reducer {}, and they are numbered 0 to {}.", partition,
              partitions_ - 1);
}

void SortBuffer::clear() {
  room_ = capacity_ - capacity_ / 8;
  count_ = 0;
  staged_end_ = arena_.data();
  staging_limit_ = staged_end_ + staging_size_;
  chunks_end_ = round_up(staging_size_ + largest_staged + 4 * padding);
  has_ranges_ = false;
  range_bits_ = 0;
}

template <class Each>
void SortBuffer::for_each_staged(Each each) const {
  for (const char *next = arena_.data(), *end = staged_end_; next < end;) {
    std::uint32_t partition = 0;
    std::memcpy(&partition, next, sizeof partition);
    const char* stored = next + sizeof partition;
    const auto record = read_record(stored);
    next = end_of(record);
    each(partition, record, stored);
  }
}

/// A number that orders a partition's keys, though not strictly: their first bytes after the shared start.
inline std::uint64_t SortBuffer::head_of(std::size_t partition, const Record& record) const {
  const auto& start = shared_starts_[partition];
  const auto shared = start.size() - padding;
  const auto common = common_prefix(start.data(), record.bytes, std::min<std::size_t>(shared, record.key_size));
  if (common == shared) [[likely]] {
    return key_chunk(record.bytes + shared, record.key_size - shared, 7);
  }
  return record.key() < std::string_view(start.data(), shared) ? 0 : UINT64_MAX;
}

inline std::size_t SortBuffer::bucket_of(std::size_t partition, std::uint64_t head) const {
  auto bucket = partition << range_bits_;
  for (auto step = (std::size_t{1} << range_bits_) / 2; step > 0; step /= 2) {
    bucket += step & -static_cast<std::size_t>(least_heads_[bucket + step] <= head);
  }
  return bucket;
}

void SortBuffer::choose_ranges() {
  const bool is_large = staged_end_ >= staging_limit_;
  range_bits_ = is_large ? std::bit_width(std::max<std::size_t>(usual_buckets / partitions_, 1)) - 1 : 0;
  has_ranges_ = true;
  staging_limit_ = arena_.data() + std::min(batch_size, staging_size_);
  tips_.assign(partitions_ << range_bits_, {});
  buckets_.resize(tips_.size());
  for (auto& bucket : buckets_) {
    bucket.full.clear();
    bucket.open_begin = 0;
  }
  if (range_bits_ == 0) return;

  std::vector<Record> firsts(partitions_);
  for_each_staged([&](std::size_t partition, const Record& record, const char*) {
    auto& first = firsts[partition];
    if (first.bytes == nullptr) first = {record.bytes, longest_shared_start};
    first.key_size = common_prefix(first.bytes, record.bytes, std::min(first.key_size, record.key_size));
  });
  shared_starts_.clear();
  for (const auto& first : firsts) shared_starts_.push_back(std::string(first.key()) + std::string(padding, '\0'));
  std::vector<std::vector<std::uint64_t>> heads(partitions_);
  for_each_staged([&](std::size_t partition, const Record& record, const char*) {
    heads[partition].push_back(head_of(partition, record));
  });
  least_heads_.clear();
  for (auto& sample : heads) {
    kernels().sort(sample.data(), sample.size());
    for (std::size_t range = 0; range >> range_bits_ == 0; ++range) {
      least_heads_.push_back(sample.empty() ? 0 : sample[range * sample.size() >> range_bits_]);
    }
  }
}

void SortBuffer::deal() {
  // Here and not in add(), where reading a key that has just been written would stall.
  for_each_staged([&](std::size_t, const Record& record, const char* stored) {
    const auto partition = partition_for(record.key(), record.value());
    std::memcpy(const_cast<char*>(stored) - sizeof partition, &partition, sizeof partition);
  });
  if (!has_ranges_) choose_ranges();
  // A group's searches are interleaved, since each step of one waits for the step before.
  constexpr std::size_t group = 16;
  std::array<const char*, group> records{};
  std::array<std::size_t, group> sizes{};
  std::array<std::uint64_t, group> heads{};
  std::array<std::size_t, group> buckets{};
  std::size_t count = 0;
  const auto place_group = [&] {
    const auto* least = least_heads_.data();
    for (auto step = (std::size_t{1} << range_bits_) / 2; step > 0; step /= 2) {
      for (std::size_t i = 0; i < count; ++i)
        buckets[i] += step & -static_cast<std::size_t>(least[buckets[i] + step] <= heads[i]);
    }
    for (std::size_t i = 0; i < count; ++i) {
      auto& tip = tips_[buckets[i]];
      char* to = arena_.data() + tip.next;
      if (tip.next + sizes[i] <= tip.limit) [[likely]] {
        tip.next += sizes[i];
      } else {
        to = make_room(buckets[i], sizes[i]);
      }
      copy_padded(to, records[i], sizes[i]);
      // No processor follows this many streams by itself.
      __builtin_prefetch(to + sizes[i] + padding, 1);
      __builtin_prefetch(to + 2 * sizes[i] + padding, 1);
    }
    count = 0;
  };
  for_each_staged([&](std::size_t partition, const Record& record, const char* stored) {
    records[count] = stored;
    sizes[count] = end_of(record) - stored;
    heads[count] = range_bits_ > 0 ? head_of(partition, record) : 0;
    buckets[count] = partition << range_bits_;
    if (++count == group) place_group();
  });
  place_group();
  staged_end_ = arena_.data();
}

void SortBuffer::add_large(std::string_view key, std::string_view value) {
  deal();
  const auto partition = partition_for(key, value);
  // It is written before its bucket is known, since head_of needs padding after the key.
  char* const stored = arena_.data() + chunks_end_;
  const auto size = static_cast<std::size_t>(write_record(stored, key, value) - stored);
  const auto bucket = bucket_of(partition, range_bits_ > 0 ? head_of(partition, read_record(stored)) : 0);
  close_stretch(bucket);
  buckets_[bucket].full.push_back(
      {static_cast<std::uint32_t>(chunks_end_), static_cast<std::uint32_t>(chunks_end_ + size)});
  chunks_end_ += size;
}

void SortBuffer::close_stretch(std::size_t bucket) {
  const auto end = tips_[bucket].next;
  if (const auto begin = std::exchange(buckets_[bucket].open_begin, end); begin < end)
    buckets_[bucket].full.push_back({begin, end});
}

/// For a record that does not fit its bucket's chunk.
char* SortBuffer::make_room(std::size_t bucket, std::size_t size) {
  close_stretch(bucket);
  const auto begin = static_cast<std::uint32_t>(chunks_end_);
  const auto end = static_cast<std::uint32_t>(begin + size);
  // Giving up the rest of the chunk would waste more than a record's cost allows for, so it gets room of its own.
  if (size > chunk_size_ / 16) {
    buckets_[bucket].full.push_back({begin, end});
    chunks_end_ = end;
  } else {
    chunks_end_ += chunk_size_;
    buckets_[bucket].open_begin = begin;
    tips_[bucket] = {end, static_cast<std::uint32_t>(chunks_end_ - chunk_slack)};
  }
  return arena_.data() + begin;
}

std::size_t SortBuffer::seal() {
  deal();
  return buckets_.size();
}

std::span<const std::uint32_t> SortBuffer::sort(std::size_t bucket) {
  close_stretch(bucket);
  const char* const arena = arena_.data();
  auto* const offsets = reinterpret_cast<std::uint32_t*>(arena_.data() + round_up(chunks_end_) + 2 * padding);
  std::size_t count = 0;
  for (const auto& stretch : buckets_[bucket].full) {
    constexpr std::size_t ahead = 2 * kib;
    const auto following = &stretch == &buckets_[bucket].full.back() ? stretch.end : (&stretch + 1)->begin;
    for (std::size_t at = stretch.begin; at < stretch.end; at = end_of(read_record(arena + at)) - arena) {
      const char* coming = arena + (at + ahead < stretch.end ? at + ahead : at + ahead - stretch.end + following);
      __builtin_prefetch(coming);
      __builtin_prefetch(coming + padding);
      offsets[count++] = static_cast<std::uint32_t>(at);
    }
  }
  sort_by_key(arena, {offsets, count}, reinterpret_cast<char*>(offsets + count + count % 2));
  return {offsets, count};
}

}  // namespace heddle::mr
