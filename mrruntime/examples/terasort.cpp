// The sort benchmark's three jobs, on Hadoop's records: a key of 10 bytes and a value of 90.
#include <zlib.h>

#include "mrruntime/examples/examples.h"

namespace heddle::examples {
namespace {

using Wide = unsigned __int128;

constexpr std::size_t record_size = 100;
constexpr std::size_t key_size = 10;
constexpr std::string_view digits = "0123456789ABCDEF";

constexpr Wide wide(std::uint64_t high, std::uint64_t low) { return Wide{high} << 64 | low; }

/// The benchmark's linear congruential generator.
struct Step {
  Wide multiplier = wide(0x2360ed051fc65da4, 0x4385df649fccf645);
  Wide increment = wide(0x4a696d4772617952, 0x4950202020202001);

  Wide operator()(Wide state) const { return state * multiplier + increment; }
};

Wide state_after(std::uint64_t steps) {
  Wide state = 0;
  for (Step step; steps != 0; steps /= 2, step = {step.multiplier * step.multiplier, step(step.increment)}) {
    if (steps % 2 == 1) state = step(state);
  }
  return state;
}

class Generator {
 public:
  void operator()(std::int64_t row, Emitter<std::string_view>& out) {
    if (row != next_row_) state_ = state_after(row);
    next_row_ = row + 1;
    state_ = Step()(state_);
    const auto high = __builtin_bswap64(static_cast<std::uint64_t>(state_ >> 64));
    const auto low = static_cast<std::uint64_t>(state_);
    std::memcpy(record_.data(), &high, sizeof high);
    record_[8] = static_cast<char>(low >> 56);
    record_[9] = static_cast<char>(low >> 48);
    for (int i = 0; i < 16; ++i) record_[28 + i] = digits[row >> (60 - 4 * i) & 15];
    for (std::size_t i = 0; i < 12; ++i) std::memset(&record_[48 + 4 * i], digits[low >> (44 - 4 * i) & 15], 4);
    out.emit(record_);
  }

 private:
  std::string record_ = std::string(11, '\0') + "\x11" + std::string(32, '0') + "\x88\x99\xAA\xBB" +
                        std::string(48, '0') + "\xCC\xDD\xEE\xFF";
  Wide state_ = 0;
  std::int64_t next_row_ = 0;
};

/// Where a stretch of records starts: its file and its offset.
using Place = std::pair<std::string, std::int64_t>;
/// Its first and last key, how many records it has, and the two halves of the sum of their CRC-32s.
using Stretch = std::tuple<std::string, std::string, std::int64_t, std::uint64_t, std::uint64_t>;

/// An input format of the job's own: each call has a whole block of records.
struct RecordBlocks {
  Paths paths;

  std::vector<Split> splits(const Planning& planning) const { return file_splits(paths, planning, record_size); }
  void read(const Split& split, Task& task, auto&& each) const {
    for (const auto& piece : pieces_of(split)) {
      FixedReader reader({piece}, task, record_size);
      Place place{piece.path, piece.offset};
      for (std::string_view block; !(block = reader.next()).empty(); place.second += std::ssize(block))
        each(place, block);
    }
  }
  static std::int64_t records_in(const Place& /*place*/, std::string_view block) {
    return std::ssize(block) / std::int64_t{record_size};
  }
};

[[noreturn]] void misordered(const std::string& path, std::int64_t offset) {
  throw BadInput("not sorted: the record at byte " + std::to_string(offset) + " of " + path +
                 " belongs before the one ahead of it.");
}

void check_block(const Place& place, std::string_view block, Emitter<Place, Stretch>& out) {
  Wide sum = 0;
  std::string_view previous;
  for (std::size_t at = 0; at < block.size(); at += record_size) {
    const auto key = block.substr(at, key_size);
    if (key < previous) misordered(place.first, place.second + static_cast<std::int64_t>(at));
    previous = key;
    sum += ::crc32(0, reinterpret_cast<const Bytef*>(key.data()), record_size);
  }
  out.emit(place,
           {std::string(block.substr(0, key_size)), std::string(previous), RecordBlocks::records_in(place, block),
            static_cast<std::uint64_t>(sum >> 64), static_cast<std::uint64_t>(sum)});
}

struct BorderChecker {
  void operator()(const Place& place, Values<Place, Stretch>& stretches,
                  Emitter<std::string_view, std::string_view>& /*out*/) {
    for (const auto& [first, last, count, high, low] : stretches) {
      if (first < previous) misordered(place.first, place.second);
      previous = last;
      records += count;
      sum += wide(high, low);
    }
  }

  void finish(Emitter<std::string_view, std::string_view>& out) const {
    std::string hex;
    for (auto rest = sum; rest != 0 || hex.empty(); rest >>= 4) hex.insert(0, 1, "0123456789abcdef"[rest & 15]);
    out.emit("checksum", hex);
    out.emit("records", std::to_string(records));
  }

  std::string previous;
  std::int64_t records = 0;
  Wide sum = 0;
};

}  // namespace

/// The same records as Hadoop's teragen, on any number of maps.
void teragen(Job& job) {
  const auto records = job.options({"records"}).integer("records", 0, 0, std::int64_t{1} << 50);
  job.read(Numbers{records, record_size}).map<std::string_view>(Generator()).write(Concatenated());
}

void terasort(Job& job) {
  job.read(FixedRecords{job.inputs(), record_size})
      .map<std::string_view, std::string_view>(
          [](std::string_view record, auto& out) { out.emit(record.substr(0, key_size), record.substr(key_size)); })
      .sort()
      .write(Concatenated());
}

/// Fails unless the files, in the order of their names, are sorted. Prints the checksum that Hadoop's does.
void teravalidate(Job& job) {
  const auto verdict = job.read(RecordBlocks{job.inputs()})
                           .map<Place, Stretch>(&check_block)
                           .reducers(1)
                           .reduce<std::string_view, std::string_view>(BorderChecker())
                           .print();
  if (job.has_output()) verdict.write(Text());
}

}  // namespace heddle::examples
