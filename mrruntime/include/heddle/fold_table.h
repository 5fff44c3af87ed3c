// Folds the values of equal keys in a hash table before anything is sorted.
//
// A key of up to 15 bytes lives inside its entry, as two words. Records wait in a batch while their slots are
// prefetched, so the table is as quick beyond the caches as within them.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "encoding.h"
#include "pages.h"
#include "stage.h"

namespace heddle::detail {

std::uint64_t hash_bytes(std::string_view bytes);

/// Holds the bytes and, in the last byte, their number plus one. A longer key is known by its hash, its place in an
/// arena, and a last byte of 0xff. All zeros is no key.
struct PackedKey {
  static constexpr std::size_t longest = 15;
  static constexpr std::uint64_t long_mark = std::uint64_t{0xff} << 56;

  std::uint64_t low;
  std::uint64_t high;

  static PackedKey of_short(std::string_view key) {
    static constexpr auto masks = [] {
      std::array<std::array<std::uint64_t, 2>, longest + 1> all{};
      for (std::size_t size = 1; size <= longest; ++size) {
        all[size] = all[size - 1];
        all[size][(size - 1) / 8] |= std::uint64_t{0xff} << ((size - 1) % 8 * 8);
      }
      return all;
    }();
    const auto packed = read_16(key);
    return {packed.low & masks[key.size()][0], (packed.high & masks[key.size()][1]) | (key.size() + 1) << 56};
  }

  bool is_long() const { return high >= long_mark; }

  std::uint64_t hash() const {
    const auto product = static_cast<unsigned __int128>(low ^ 0x9e3779b97f4a7c15) * (high ^ 0xd6e8feb86659fd93);
    return (static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64)) * 0xbf58476d1ce4e5b9;
  }
};

struct FoldCounts {
  std::int64_t added;
  /// Those that went through the table, and what came out for them.
  std::int64_t inputs;
  std::int64_t outputs;
};

/// The part that emit() inlines, which does not depend on the folding function.
template <class Value>
class Folder {
 public:
  virtual ~Folder() = default;

  void add(std::string_view key, const Value& value) {
    if (key.size() > PackedKey::longest) [[unlikely]] {
      return add_long(key, value);
    }
    const auto count = waiting_count_;
    waiting_[count] = {PackedKey::of_short(key), value};
    if ((waiting_count_ = count + 1) == batch_size) fold_waiting();
  }

  /// Passes on every key with its folded value.
  virtual FoldCounts finish() = 0;

 protected:
  struct Entry {
    PackedKey key;
    Value value;
  };
  static constexpr std::uint32_t batch_size = 256;

  virtual void add_long(std::string_view key, const Value& value) = 0;
  virtual void fold_waiting() = 0;

  std::array<Entry, batch_size> waiting_;
  std::uint32_t waiting_count_ = 0;
};

template <class Value, class Fold>
class FoldTable final : public Folder<Value> {
 public:
  /// `sink` gets each key with its value's encoding.
  FoldTable(Runtime& task, Fold fold, RecordSink& sink)
      : task_(task),
        fold_(std::move(fold)),
        sink_(sink),
        // While it grows, the table is there twice.
        most_slots_(std::bit_floor(std::max(task.fold_memory() * 6 / 10 / sizeof(Entry), least_slots))),
        long_keys_(std::max(task.fold_memory() / 4, 2 * batch_size * (longest_kept + sizeof(std::uint32_t))), true) {
    resize(least_slots);
  }

  FoldCounts finish() override {
    fold_waiting();
    fold_waiting_long();
    drain();
    return {added_, combine_inputs_, combine_outputs_};
  }

 private:
  using Entry = typename Folder<Value>::Entry;
  using Folder<Value>::batch_size;
  using Folder<Value>::waiting_;
  using Folder<Value>::waiting_count_;

  static constexpr std::size_t least_slots = 2048;
  static constexpr std::size_t cached_slots = std::size_t{1} << 19;
  static constexpr std::size_t longest_kept = 1024;
  static constexpr std::size_t prefetch_distance = 24;

  struct LongKey {
    std::uint64_t hash;
    std::uint32_t offset;
    std::uint32_t size;
    Value value;
  };

  Entry* entries() const { return reinterpret_cast<Entry*>(table_.data()); }
  static std::uint64_t hash_of(PackedKey key) { return key.is_long() ? key.low : key.hash(); }

  std::string_view bytes_of(const PackedKey& key) const {
    if (!key.is_long()) return {reinterpret_cast<const char*>(&key), (key.high >> 56) - 1};
    const char* stored = long_keys_.data() + (key.high & ~PackedKey::long_mark);
    std::uint32_t size = 0;
    std::memcpy(&size, stored, sizeof size);
    return {stored + sizeof size, size};
  }

  void pass_on(std::string_view key, const Value& value) { sink_.add(key, encode<Value>(encoder_, value)); }

  /// Beyond the caches, a table pays only if it at least halves the records. Keys drawn from one large set repeat
  /// more and more, so it will if the share that repeats is ahead of the share of the input that has been read.
  bool growth_pays() const {
    const auto repeats = static_cast<double>(folded_ - used_);
    return slots_ < cached_slots || repeats >= std::min(task_.progress(), 0.5) * static_cast<double>(folded_);
  }

  /// Counts `count` records, and returns whether the table should take them. If so, it has room.
  bool admit(std::size_t count) {
    added_ += static_cast<std::int64_t>(count);
    if (added_ <= bypass_until_) return false;
    const auto crowded = [&] { return 2 * (used_ + count) > slots_; };
    if (crowded() && slots_ < most_slots_ && growth_pays())
      resize(std::min(most_slots_, slots_ * (slots_ < cached_slots ? 4 : 2)));
    if (crowded() || long_keys_.size() - long_used_ < long_bytes_.size() + count * sizeof(std::uint32_t)) {
      // A table that filled with hardly a repeat only adds work, so it rests for a while.
      if (10 * used_ > 9 * folded_) bypass_until_ = added_ + 8 * static_cast<std::int64_t>(folded_);
      drain();
      std::memset(table_.data(), 0, table_.size());
    }
    folded_ += count;
    return true;
  }

  void fold_waiting() override {
    const std::size_t count = std::exchange(waiting_count_, 0);
    if (!admit(count)) {
      for (std::size_t i = 0; i < count; ++i) pass_on(bytes_of(waiting_[i].key), waiting_[i].value);
      return;
    }
    Entry* const table = entries();
    const auto shift = shift_;
    const auto mask = slots_ - 1;
    std::array<std::uint32_t, batch_size> homes;
    for (std::size_t i = 0; i < count; ++i) {
      homes[i] = static_cast<std::uint32_t>(waiting_[i].key.hash() >> shift);
      __builtin_prefetch(table + homes[i]);
      __builtin_prefetch(&table[homes[i] + 1].key.high);
    }
    std::size_t inserted = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const Entry& record = waiting_[i];
      for (std::size_t slot = homes[i];; slot = (slot + 1) & mask) {
        Entry& entry = table[slot];
        if (((entry.key.low ^ record.key.low) | (entry.key.high ^ record.key.high)) == 0) [[likely]] {
          entry.value = fold_(entry.value, record.value);
          break;
        }
        if (entry.key.high == 0) {
          entry = record;
          ++inserted;
          break;
        }
      }
    }
    used_ += inserted;
  }

  void add_long(std::string_view key, const Value& value) override {
    if (key.size() > longest_kept || added_ < bypass_until_) {
      ++added_;
      return pass_on(key, value);
    }
    const auto hash = hash_bytes(key);
    __builtin_prefetch(entries() + (hash >> shift_));
    waiting_long_[waiting_long_count_++] = {hash, static_cast<std::uint32_t>(long_bytes_.size()),
                                            static_cast<std::uint32_t>(key.size()), value};
    long_bytes_.append(key);
    if (waiting_long_count_ == waiting_long_.size()) fold_waiting_long();
  }

  void fold_waiting_long() {
    const std::span records(waiting_long_.data(), std::exchange(waiting_long_count_, 0));
    const bool admitted = admit(records.size());
    for (const auto& record : records) {
      const PackedKey& home = entries()[record.hash >> shift_].key;
      if (home.low == record.hash) __builtin_prefetch(long_keys_.data() + (home.high & ~PackedKey::long_mark));
    }
    for (const auto& record : records) {
      const auto key = long_bytes_.bytes().substr(record.offset, record.size);
      admitted ? fold_long(key, record) : pass_on(key, record.value);
    }
    long_bytes_.clear();
  }

  void fold_long(std::string_view key, const LongKey& record) {
    for (std::size_t slot = record.hash >> shift_;; slot = (slot + 1) & (slots_ - 1)) {
      Entry& entry = entries()[slot];
      if (entry.key.low == record.hash && entry.key.is_long() && bytes_of(entry.key) == key) {
        entry.value = fold_(entry.value, record.value);
        return;
      }
      if (entry.key.high != 0) continue;
      entry = {{record.hash, PackedKey::long_mark | long_used_}, record.value};
      std::memcpy(long_keys_.data() + long_used_, &record.size, sizeof record.size);
      long_used_ += sizeof record.size;
      long_used_ += key.copy(long_keys_.data() + long_used_, key.size());
      ++used_;
      return;
    }
  }

  /// A slot is the hash's high bits, so entries move in order and the new table fills from front to back.
  void resize(std::size_t slots) {
    const Pages old = std::exchange(table_, Pages((slots + 1) * sizeof(Entry)));
    const std::span old_entries(reinterpret_cast<const Entry*>(old.data()), std::exchange(slots_, slots));
    shift_ = 64 - std::countr_zero(slots);
    for (const Entry& entry : old_entries) {
      if (entry.key.high == 0) continue;
      auto slot = hash_of(entry.key) >> shift_;
      while (entries()[slot].key.high != 0) slot = (slot + 1) & (slots - 1);
      entries()[slot] = entry;
    }
  }

  void drain() {
    // Packing the entries first spares a branch that cannot be predicted.
    std::size_t count = 0;
    for (const Entry& entry : std::span(entries(), slots_)) {
      const bool taken = entry.key.high != 0;
      entries()[count] = entry;
      count += taken ? 1 : 0;
    }
    for (std::size_t i = 0; i < count; ++i) {
      const PackedKey& ahead = entries()[std::min(i + prefetch_distance, count - 1)].key;
      if (ahead.is_long()) __builtin_prefetch(long_keys_.data() + (ahead.high & ~PackedKey::long_mark));
      pass_on(bytes_of(entries()[i].key), entries()[i].value);
    }
    combine_inputs_ += static_cast<std::int64_t>(std::exchange(folded_, 0));
    combine_outputs_ += static_cast<std::int64_t>(std::exchange(used_, 0));
    long_used_ = 0;
  }

  Runtime& task_;
  Fold fold_;
  RecordSink& sink_;
  Encoder encoder_;
  std::size_t most_slots_;
  Pages table_;
  std::size_t slots_ = 0;
  int shift_ = 0;
  std::size_t used_ = 0;

  Pages long_keys_;
  std::size_t long_used_ = 0;
  std::array<LongKey, 64> waiting_long_;
  std::size_t waiting_long_count_ = 0;
  Encoder long_bytes_;

  std::int64_t added_ = 0;
  std::size_t folded_ = 0;  ///< Records that the table has taken since it was last drained.
  std::int64_t bypass_until_ = 0;
  std::int64_t combine_inputs_ = 0;
  std::int64_t combine_outputs_ = 0;
};

}  // namespace heddle::detail
