// Takes a map's records, and leaves them partitioned, sorted and combined: one run for each reducer, then an index.
// Output that fits the sort buffer is written once. More is spilled, and the spills are merged.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "mrruntime/sort/merger.h"
#include "mrruntime/sort/sort_buffer.h"

namespace heddle::mr {

/// One reducer's entry in a map output's index.
struct IndexEntry {
  Extent extent;
  std::uint64_t checksum = 0;

  static IndexEntry of(const Extent& extent, std::size_t partition);
  bool is_valid_for(std::size_t partition) const { return of(extent, partition).checksum == checksum; }
};

/// The sort buffers of a container, kept from task to task because fresh memory is slow.
struct SortBuffers {
  std::unique_ptr<SortBuffer> records;
  std::unique_ptr<SortBuffer> combined;
};

class MapOutput final : public RecordSink {
 public:
  struct Options {
    int partitions = 1;
    detail::Partitioner partitioner;
    std::function<void(RecordStream& sorted, RecordSink& combined)> combine;
    std::size_t buffer_size = 0;
    std::size_t combined_buffer_size = 0;
    std::size_t record_limit = 0;
    MergeLimits merge;
  };
  struct Counts {
    std::int64_t bytes = 0;
    std::int64_t spilled_records = 0;
    std::int64_t combine_inputs = 0;
    std::int64_t combine_outputs = 0;
  };

  MapOutput(Options options, SortBuffers& buffers);

  void add(std::string_view key, std::string_view value) override;
  /// Returns the offset of the index.
  std::int64_t finish(RunWriter& out);
  const Counts& counts() const { return counts_; }

 private:
  class Combined;

  /// For a record that has found `buffer` full. `make_room` empties it.
  void add_after(const std::function<void()>& make_room, SortBuffer& buffer, std::string_view key,
                 std::string_view value);
  SortBuffer& combined();
  void spill(SortBuffer& buffer);
  std::vector<Extent> write_sorted(SortBuffer& buffer, RunWriter& out);

  Options options_;
  SortBuffers& buffers_;
  SpillFile spill_file_;
  std::vector<std::vector<Extent>> spills_;  ///< By partition; only runs that hold something.
  Counts counts_;
};

}  // namespace heddle::mr
