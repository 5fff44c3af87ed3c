// Merges sorted runs through a loser tree. Of equal keys, that of the earlier run comes first.
//
// The tree holds offset-value codes: for each key, where it first differs from the key that beat it, and its bytes
// there. Most matches are then one comparison of integers, however long a prefix the keys share, and a repeated key is
// known for free.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "mrruntime/sort/run.h"

namespace heddle::mr {

class Merger final : public RecordStream {
 public:
  /// `advance` is told of the stored bytes as they are read.
  explicit Merger(std::vector<Run> runs, std::function<void(std::int64_t bytes)> advance = {});

  std::span<const Record> next_batch() override;
  std::int64_t records() const { return records_; }

 private:
  struct Entry {
    std::uint64_t code;
    std::uint64_t run;
  };
  struct Coded {
    Record record;
    std::uint64_t code;  ///< Against the record before it in its run.
  };
  /// A run's next few records are read and coded together, so that no match has to wait for that.
  struct Cursor {
    const Coded* current = nullptr;
    const Coded* end = nullptr;
    std::string_view unread;  ///< The rest of its block.
  };

  bool load_block(std::size_t run);
  void read_ahead(std::size_t run, Record previous);
  Entry first_after_block(std::size_t run);
  Entry replay(Entry candidate);
  Entry break_tie(Entry& loser, Entry other) const;

  std::vector<RunReader> readers_;
  std::vector<Cursor> cursors_;
  std::size_t look_ahead_;
  std::vector<Coded> coded_;
  std::vector<Entry> losers_;
  Entry winner_{};
  bool block_spent_ = false;  ///< The winner has left, and its run's next record is in another block.
  std::function<void(std::int64_t)> advance_;
  Buffer last_key_;
  std::array<Record, 256> batch_{};
  std::int64_t records_ = 0;
};

/// Where merges keep what they cannot pass on at once: a file with no name, which is gone when its runs are.
class SpillFile {
 public:
  SpillFile(std::string directory, Compression codec) : directory_(std::move(directory)), codec_(codec) {}

  RunWriter& writer();
  /// Makes a run that writer() has ended readable.
  Run run(const Extent& extent);
  /// Reserves room that is filled with write_at, and need not be filled in order. Not together with writer().
  std::int64_t reserve(std::int64_t length) { return std::exchange(size_, size_ + length); }
  const std::shared_ptr<const File>& file();

 private:
  std::string directory_;
  Compression codec_;
  std::shared_ptr<const File> file_;
  std::optional<RunWriter> writer_;
  std::int64_t size_ = 0;
};

struct MergeLimits {
  std::int64_t factor;  ///< Runs in one merge.
  std::int64_t memory;  ///< For their blocks.
  std::string spill_directory;
  Compression codec = Compression::none;
};

/// Merges neighbouring runs on disk, moving as few bytes as it can, until one merge within the limits can take the
/// rest. `spilled` gains the records that were written.
std::vector<Run> merge_down(std::vector<Run> runs, const MergeLimits& limits, std::int64_t& spilled);

}  // namespace heddle::mr
