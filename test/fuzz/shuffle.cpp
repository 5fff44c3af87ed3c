// Stored records come back as they were written, or the damage is noticed before one wrong record is given out.
#include <xxhash.h>

#include <vector>

#include "mrruntime/sort/map_output.h"
#include "test/fuzz/fuzz.h"

namespace heddle::fuzz {
namespace {

using Records = std::vector<std::pair<std::string, std::string>>;

mr::Run run_in(const std::string& file, const mr::Extent& extent) {
  return {[&file](std::int64_t offset, char* into, std::size_t size) {
            return std::cmp_less(offset, file.size()) ? file.copy(into, size, offset) : 0;
          },
          extent};
}

/// Returns false if the run is damaged.
bool read_all(const mr::Run& run, Records& records) {
  mr::RunStream stream(run, [](std::int64_t) {});
  try {
    for (auto batch = stream.next_batch(); !batch.empty(); batch = stream.next_batch()) {
      for (const auto& record : batch) records.emplace_back(record.key(), record.value());
    }
  } catch (const mr::DamagedRun&) {
    return false;
  }
  return true;
}

const Fuzzer runs("shuffle-runs", [](std::string_view input) {
  constexpr std::array codecs{mr::Compression::none, mr::Compression::lz4, mr::Compression::zstd};
  const auto codec = codecs.at(take_byte(input) % codecs.size());
  const auto damage = static_cast<char>(take_byte(input));
  std::size_t place = 0;
  for (int i = 0; i < 3; ++i) place = place << 8 | take_byte(input);

  // A line's first byte says how often its value repeats the key, so that a short input can fill several blocks.
  Records written;
  for (std::size_t total = 0; !input.empty() && total < 300'000; total += written.back().second.size()) {
    const auto repeats = take_byte(input);
    auto& [key, value] = written.emplace_back(take_line(input), "");
    for (unsigned i = 0; i < repeats * repeats / 16 && value.size() < 100'000; ++i) value += key;
  }
  std::string file = "before";
  mr::RunWriter writer([&](std::string_view bytes) { file += bytes; }, std::ssize(file), codec);
  for (const auto& [key, value] : written) writer.add(key, value);
  const auto extent = writer.end_run();
  HEDDLE_CHECK(writer.flush() == std::ssize(file) && extent.offset + extent.length == std::ssize(file));
  Records read;
  HEDDLE_CHECK(read_all(run_in(file, extent), read) && read == written);

  const auto entry = mr::IndexEntry::of(extent, place);
  auto changed = entry;
  reinterpret_cast<char*>(&changed)[place % sizeof changed] ^= damage;
  HEDDLE_CHECK(entry.is_valid_for(place) && !entry.is_valid_for(place + 1));
  HEDDLE_CHECK(changed.is_valid_for(place) == (damage == 0));

  if (written.empty()) return;
  const auto at = extent.offset + place % extent.length;
  damage == 0 ? file.resize(at) : void(file[at] ^= damage);
  read.clear();
  HEDDLE_CHECK(!read_all(run_in(file, extent), read));
  HEDDLE_CHECK(read.size() < written.size() && std::equal(read.begin(), read.end(), written.begin()));
});

/// Any bytes as a run, with the checksums put right so that they reach the codecs.
const Fuzzer blocks("shuffle-blocks", [](std::string_view input) {
  std::string file(input);
  std::array<std::uint32_t, 4> header{};  // Stored size, size, codec, checksum.
  for (std::size_t at = 0; at + sizeof header <= file.size(); at += sizeof header + header[0]) {
    std::memcpy(header.data(), &file[at], sizeof header);
    if (header[0] > file.size() - at - sizeof header) break;
    header[3] = XXH3_64bits(&file[at + sizeof header], header[0]) ^ XXH3_64bits(header.data(), 3 * sizeof header[0]);
    std::memcpy(&file[at], header.data(), sizeof header);
  }
  constexpr std::int64_t largest_block = 70'000;
  mr::RunReader reader(run_in(file, {0, std::ssize(file), largest_block}));
  try {
    for (auto block = reader.next_block(); !block.empty(); block = reader.next_block()) {
      HEDDLE_CHECK(std::ssize(block) <= largest_block && reader.bytes_read() <= std::ssize(file));
      // The sanitizer sees whether the block and its padding can be read.
      HEDDLE_CHECK(!std::string(block.data(), block.size() + mr::padding).empty());
    }
    HEDDLE_CHECK(reader.bytes_read() == std::ssize(file));
  } catch (const mr::DamagedRun& damaged) {
    HEDDLE_CHECK(damaged.code() == Code::io);
  }
});

}  // namespace
}  // namespace heddle::fuzz
