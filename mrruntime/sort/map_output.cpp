#include "mrruntime/sort/map_output.h"

#include "common/units.h"
#include "heddle/fold_table.h"

namespace heddle::mr {
namespace {

constexpr std::size_t prefetch_distance = 24;

void prefetch_ahead(const SortBuffer& buffer, std::span<const std::uint32_t> offsets, std::size_t i) {
  if (i + prefetch_distance >= offsets.size()) return;
  const char* record = buffer.record_at(offsets[i + prefetch_distance]);
  __builtin_prefetch(record);
  __builtin_prefetch(record + padding - 1);
}

/// A buffer's records, one partition after another.
class SortedStream final : public RecordStream {
 public:
  explicit SortedStream(SortBuffer& buffer) : buffer_(buffer), buckets_(buffer.seal()) {}

  std::span<const Record> next_batch() override {
    while (next_ == offsets_.size() && bucket_ < buckets_) {
      offsets_ = buffer_.sort(bucket_++);
      next_ = 0;
    }
    std::size_t count = 0;
    for (; count < batch_.size() && next_ < offsets_.size(); ++count, ++next_) {
      prefetch_ahead(buffer_, offsets_, next_);
      auto& record = batch_[count] = read_record(buffer_.record_at(offsets_[next_]));
      record.repeats_key = next_ > 0 && record.key() == last_key_;
      last_key_ = record.key();
    }
    return {batch_.data(), count};
  }

 private:
  SortBuffer& buffer_;
  std::size_t buckets_;
  std::size_t bucket_ = 0;
  std::span<const std::uint32_t> offsets_;
  std::size_t next_ = 0;
  std::string_view last_key_;
  std::array<Record, 256> batch_{};
};

void prepare(std::unique_ptr<SortBuffer>& buffer, std::size_t capacity, const MapOutput::Options& options) {
  if (buffer && !buffer->is_made_for(capacity, options.partitions)) buffer.reset();
  if (!buffer && capacity > 0) buffer = std::make_unique<SortBuffer>(capacity, options.partitions);
  if (buffer) buffer->reset(options.partitioner);
}

}  // namespace

IndexEntry IndexEntry::of(const Extent& extent, std::size_t partition) {
  return {extent, detail::hash_bytes({reinterpret_cast<const char*>(&extent), sizeof extent}) + partition};
}

/// A combiner may change keys or their order, so its output is partitioned and sorted like a map's.
class MapOutput::Combined final : public RecordSink {
 public:
  explicit Combined(MapOutput& output) : output_(output), buffer_(*output.buffers_.combined) {}

  void add(std::string_view key, std::string_view value) override {
    ++output_.counts_.combine_outputs;
    if (key.size() + value.size() <= output_.options_.record_limit && buffer_.add(key, value)) return;
    output_.add_after([this] { output_.spill(buffer_); }, buffer_, key, value);
  }

 private:
  MapOutput& output_;
  SortBuffer& buffer_;
};

MapOutput::MapOutput(Options options, SortBuffers& buffers)
    : options_(std::move(options)),
      buffers_(buffers),
      spill_file_(options_.merge.spill_directory, options_.merge.codec) {
  prepare(buffers.records, options_.buffer_size, options_);
  prepare(buffers.combined, options_.combine ? std::max<std::size_t>(options_.combined_buffer_size, 1) : 0, options_);
}

void MapOutput::add(std::string_view key, std::string_view value) {
  const auto size = key.size() + value.size();
  counts_.bytes += static_cast<std::int64_t>(size);
  if (size <= options_.record_limit && buffers_.records->add(key, value)) [[likely]] {
    return;
  }
  add_after([this] { spill(combined()); }, *buffers_.records, key, value);
}

void MapOutput::add_after(const std::function<void()>& make_room, SortBuffer& buffer, std::string_view key,
                          std::string_view value) {
  if (const auto size = key.size() + value.size(); size > options_.record_limit) {
    throw Error(Code::limit, "a record of {} is over this task's limit of {}. Give tasks more memory with --memory.",
                format_bytes(static_cast<std::int64_t>(size)),
                format_bytes(static_cast<std::int64_t>(options_.record_limit)));
  }
  make_room();
  if (buffer.add(key, value)) return;
  // Larger than the whole buffer, so it is a spill by itself.
  spill_file_.writer().add(key, value);
  spills_.resize(options_.partitions);
  spills_[buffer.partition_for(key, value)].push_back(spill_file_.writer().end_run());
  ++counts_.spilled_records;
}

/// The buffer that holds the records once the combiner, if there is one, has run.
SortBuffer& MapOutput::combined() {
  auto& records = *buffers_.records;
  if (!options_.combine || records.empty()) return records;
  counts_.combine_inputs += static_cast<std::int64_t>(records.count());
  SortedStream sorted(records);
  Combined sink(*this);
  options_.combine(sorted, sink);
  records.clear();
  return *buffers_.combined;
}

void MapOutput::spill(SortBuffer& buffer) {
  if (buffer.empty()) return;
  const auto extents = write_sorted(buffer, spill_file_.writer());
  spills_.resize(options_.partitions);
  for (std::size_t partition = 0; partition < extents.size(); ++partition) {
    if (extents[partition].length > 0) spills_[partition].push_back(extents[partition]);
  }
}

std::vector<Extent> MapOutput::write_sorted(SortBuffer& buffer, RunWriter& out) {
  std::vector<Extent> extents;
  for (std::size_t bucket = 0, buckets = buffer.seal(); bucket < buckets; ++bucket) {
    const auto offsets = buffer.sort(bucket);
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      prefetch_ahead(buffer, offsets, i);
      out.add_stored(buffer.record_at(offsets[i]));
    }
    if (buffer.partition_of(bucket + 1) > extents.size()) extents.push_back(out.end_run());
  }
  counts_.spilled_records += static_cast<std::int64_t>(buffer.count());
  buffer.clear();
  return extents;
}

std::int64_t MapOutput::finish(RunWriter& out) {
  auto& last = combined();
  std::vector<Extent> extents;
  if (spills_.empty()) {
    extents = write_sorted(last, out);
  } else {
    spill(last);
    buffers_ = {};
    for (const auto& spilled : spills_) {
      std::vector<Run> runs;
      runs.reserve(spilled.size());
      for (const auto& extent : spilled) runs.push_back(spill_file_.run(extent));
      Merger merger(merge_down(std::move(runs), options_.merge, counts_.spilled_records));
      out.add_all(merger);
      counts_.spilled_records += merger.records();
      extents.push_back(out.end_run());
    }
  }
  std::vector<IndexEntry> index;
  index.reserve(extents.size());
  for (const auto& extent : extents) index.push_back(IndexEntry::of(extent, index.size()));
  return out.append({reinterpret_cast<const char*>(index.data()), index.size() * sizeof(IndexEntry)});
}

}  // namespace heddle::mr
