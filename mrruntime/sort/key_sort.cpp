#include "mrruntime/sort/key_sort.h"

#include <array>
#include <vector>

#include "mrruntime/sort/record.h"
#include "mrruntime/sort/simd.h"

namespace heddle::mr {
namespace {

/// Each record of a range gets one 64-bit word: as many key bytes as fit, how many of them the key has, and the
/// record's place in the range. The words are sorted as numbers. Runs that tie are then ranges of their own, which
/// first skip whatever all their keys share, so a long common prefix costs one pass.
class KeySorter {
 public:
  KeySorter(const char* arena, std::uint32_t* offsets, std::uint32_t* spare, std::uint64_t* words)
      : arena_(arena), offsets_(offsets), spare_(spare), words_(words), sort_words_(kernels().sort) {}

  void sort(std::size_t count) {
    if (count > 1) refine(0, count, 0);
    while (!open_.empty()) {
      auto& range = open_.back();
      const auto [begin, end] = next_tie(range);
      const auto depth = range.depth + range.width;
      if (end == range.end) open_.pop_back();
      if (begin < end) refine(begin, end, depth);
    }
  }

 private:
  static constexpr std::size_t prefetch_distance = 24;
  static constexpr std::size_t few = 16;

  /// Sorted by `width` bytes from `depth` on, with its ties before `next` resolved.
  struct Range {
    std::size_t next;
    std::size_t end;
    std::size_t prefetched;
    std::size_t depth;
    std::size_t width;
    int place_bits;
  };

  Record record(std::size_t i) const { return read_record(arena_ + offsets_[i]); }

  void prefetch(std::size_t i, std::size_t depth) const {
    __builtin_prefetch(arena_ + offsets_[i]);
    __builtin_prefetch(arena_ + offsets_[i] + depth + 16);
  }

  /// The next run of equal words whose keys go on.
  std::pair<std::size_t, std::size_t> next_tie(Range& range) const {
    const auto ties = [&](std::size_t i) {
      return (words_[i] ^ words_[i + 1]) >> range.place_bits == 0 &&
             chunk_length(words_[i] >> range.place_bits) == range.width;
    };
    auto begin = range.next;
    while (begin + 1 < range.end && !ties(begin)) ++begin;
    if (begin + 1 >= range.end) return {range.end, range.end};
    auto end = begin + 1;
    while (end + 1 < range.end && ties(end)) ++end;
    range.next = ++end;
    // Runs are mostly short, so the records of the next few are fetched while this one is sorted.
    const auto horizon = std::min(end + prefetch_distance, range.end);
    for (auto i = std::max(range.prefetched, end); i < horizon; ++i) prefetch(i, range.depth + range.width);
    range.prefetched = horizon;
    return {begin, end};
  }

  /// Moves `depth` past what all the keys share. Returns false if they are all equal.
  bool skip_shared(std::size_t begin, std::size_t end, std::size_t& depth) const {
    const auto first = record(begin);
    std::size_t shared = first.key_size - depth;
    bool same_size = true;
    for (auto i = begin + 1; i < end; ++i) {
      if (i + prefetch_distance < end) prefetch(i + prefetch_distance, depth);
      const auto other = record(i);
      same_size = same_size && other.key_size == first.key_size;
      shared = common_prefix(first.bytes + depth, other.bytes + depth, std::min(shared, other.key_size - depth));
      if (shared == 0 && (!same_size || first.key_size > depth)) return true;
    }
    depth += shared;
    return !same_size || depth < first.key_size;
  }

  void refine(std::size_t begin, std::size_t end, std::size_t depth) {
    if (!skip_shared(begin, end, depth)) return;
    const auto count = end - begin;
    const auto place_bits = static_cast<int>(std::bit_width(count - 1));
    const std::size_t width = (64 - length_bits - place_bits) / 8;
    std::uint64_t* const words = words_ + begin;
    bool in_order = true;
    std::uint64_t previous = 0;
    for (std::size_t i = 0; i < count; ++i) {
      if (i + prefetch_distance < count) prefetch(begin + i + prefetch_distance, depth);
      const auto key = record(begin + i);
      words[i] = key_chunk(key.bytes + depth, key.key_size - depth, width) << place_bits | i;
      in_order &= previous <= words[i];
      previous = words[i];
    }
    if (!in_order) {
      count <= few ? sort_few(words, count) : sort_words_(words, count);
      std::copy_n(offsets_ + begin, count, spare_);
      const auto place_mask = (std::uint64_t{1} << place_bits) - 1;
      for (std::size_t i = 0; i < count; ++i) offsets_[begin + i] = spare_[words[i] & place_mask];
    }
    open_.push_back({begin, end, begin, depth, width, place_bits});
  }

  /// No two words are equal, so counting the smaller ones gives each its place, with no branch to mispredict.
  static void sort_few(std::uint64_t* words, std::size_t count) {
    std::array<std::uint64_t, few> unsorted;
    for (std::size_t i = 0; i < count; ++i) unsorted[i] = words[i];
    for (std::size_t i = 0; i < count; ++i) {
      std::size_t place = 0;
      for (std::size_t other = 0; other < count; ++other) place += unsorted[other] < unsorted[i] ? 1 : 0;
      words[place] = unsorted[i];
    }
  }

  const char* arena_;
  std::uint32_t* offsets_;
  std::uint32_t* spare_;
  std::uint64_t* words_;
  void (*sort_words_)(std::uint64_t*, std::size_t);
  std::vector<Range> open_;
};

}  // namespace

void sort_by_key(const char* arena, std::span<std::uint32_t> offsets, char* workspace) {
  auto* words = reinterpret_cast<std::uint64_t*>(workspace);
  KeySorter(arena, offsets.data(), reinterpret_cast<std::uint32_t*>(words + offsets.size()), words)
      .sort(offsets.size());
}

}  // namespace heddle::mr
