#include <algorithm>
#include <map>
#include <set>

#include "heddle/fold_table.h"
#include "mrruntime/sort/map_output.h"
#include "mrruntime/sort/partitioners.h"
#include "test/unit/records.h"

namespace heddle::mr {
namespace {

using test::Records;

Records sorted_by_key(Records records) {
  std::ranges::stable_sort(records, {}, &Records::value_type::first);
  return records;
}

/// Runs in memory.
struct Store {
  explicit Store(Compression codec = Compression::none)
      : writer([this](std::string_view more) { bytes += more; }, 0, codec) {}

  Run run(const Extent& extent) {
    writer.flush();
    const auto read_at = [this](std::int64_t offset, char* into, std::size_t size) {
      return bytes.copy(into, size, offset);
    };
    return {read_at, extent, 7};
  }

  Run write(const Records& records) {
    for (const auto& [key, value] : records) writer.add(key, value);
    return run(writer.end_run());
  }

  std::string bytes;
  RunWriter writer;
};

/// Also checks each record's word on whether it repeats a key.
Records merge(std::vector<Run> runs) {
  Records records;
  int wrong_flags = 0;
  Merger merger(std::move(runs));
  for (auto batch = merger.next_batch(); !batch.empty(); batch = merger.next_batch()) {
    for (const auto& record : batch) {
      wrong_flags += record.repeats_key == (!records.empty() && records.back().first == record.key()) ? 0 : 1;
      records.emplace_back(record.key(), record.value());
    }
  }
  CHECK(wrong_flags == 0);
  return records;
}

int partition_of(std::string_view key, int partitions) { return static_cast<int>(key.size()) % partitions; }

/// Each partition's records, after a pass through a MapOutput.
std::vector<Records> map_output(const Records& records, MapOutput::Options options) {
  const test::TemporaryFolder folder;
  const int partitions = options.partitions;
  options.partitioner = [=](std::string_view key, std::string_view) { return partition_of(key, partitions); };
  options.record_limit = mib;
  options.merge.spill_directory = folder.path();
  Store store(options.merge.codec);
  SortBuffers buffers;
  MapOutput output(std::move(options), buffers);
  for (const auto& [key, value] : records) output.add(key, value);
  const auto index = output.finish(store.writer);
  store.writer.flush();
  std::vector<Records> parts;
  for (int partition = 0; partition < partitions; ++partition) {
    IndexEntry entry;
    store.bytes.copy(reinterpret_cast<char*>(&entry), sizeof entry, index + partition * sizeof entry);
    REQUIRE(entry.is_valid_for(partition));
    parts.push_back(merge({store.run(entry.extent)}));
  }
  CHECK(list_directory(folder.path()).empty());
  return parts;
}

constexpr std::array codecs = {Compression::none, Compression::lz4, Compression::zstd};

TEST_CASE("a map's output is a stable sort of each partition, with any buffer, merge factor and codec") {
  for (int seed = 0; seed < 120; ++seed) {
    INFO("seed " << seed);
    test::Random random(seed);
    const auto records = random.records(random.below(seed % 20 == 0 ? 20'000 : 1200));
    MapOutput::Options options{1 + static_cast<int>(random.below(5))};
    options.buffer_size = seed % 2 == 0 ? 16 * mib : 400 + random.below(20'000);
    options.merge = {2 + static_cast<std::int64_t>(random.below(6)), 16 * mib, "", codecs.at(seed % 3)};
    const auto parts = map_output(records, options);
    for (int partition = 0; partition < options.partitions; ++partition) {
      auto expected = records;
      std::erase_if(expected,
                    [&](const auto& record) { return partition_of(record.first, options.partitions) != partition; });
      REQUIRE((parts[partition] == sorted_by_key(expected)));
    }
  }
}

TEST_CASE("a merge in any number of rounds equals a stable sort of its runs") {
  for (int seed = 0; seed < 100; ++seed) {
    INFO("seed " << seed);
    test::Random random(seed);
    const test::TemporaryFolder folder;
    Store store(codecs.at(seed % 3));
    const auto records = random.records(random.below(seed % 10 == 0 ? 15'000 : 800));
    std::vector<Run> runs;
    const auto longest_run = 2 + records.size() / (1 + random.below(30));
    for (auto next = records.begin(); next != records.end();) {
      const auto end = next + std::min<std::ptrdiff_t>(records.end() - next, random.below(longest_run));
      runs.push_back(store.write(sorted_by_key({std::exchange(next, end), end})));
    }
    const MergeLimits limits{2 + static_cast<std::int64_t>(random.below(40)), seed % 4 == 0 ? 10 * kib : gib,
                             folder.path()};
    std::int64_t spilled = 0;
    const auto count = std::ssize(runs);
    runs = merge_down(std::move(runs), limits, spilled);
    REQUIRE(std::ssize(runs) <= limits.factor);
    if (count <= limits.factor && limits.memory == gib) REQUIRE(spilled == 0);
    REQUIRE((merge(runs) == sorted_by_key(records)));
  }
}

TEST_CASE("keys that share megabytes still merge in order") {
  const std::string start(6 * mib, 'k');
  const Records first = {{start, "0"}, {start + "a", "1"}, {start + "c", "2"}};
  const Records second = {{start + "a", "3"}, {start + "b", "4"}, {"l", "5"}};
  Store store;
  std::string order;
  for (const auto& record : merge({store.write(first), store.write(second)})) order += record.second;
  CHECK(order == "013425");
}

TEST_CASE("any changed byte of a run, and any cut, is noticed and blamed on its map") {
  for (const auto codec : codecs) {
    Store store(codec);
    const auto run = store.write(Records(60, {"some key", "some value"}));
    const auto intact = store.bytes;
    const auto is_noticed = [&] {
      try {
        RunReader(run).next_block();
      } catch (const DamagedRun& damage) {
        return damage.origin == 7;
      }
      return false;
    };
    std::size_t noticed = 0;
    for (std::size_t at = 0; at < intact.size(); ++at) {
      store.bytes = intact;
      store.bytes[at] ^= 4;
      noticed += is_noticed() ? 1 : 0;
      store.bytes = intact.substr(0, at);
      noticed += is_noticed() ? 1 : 0;
    }
    CHECK(noticed == 2 * intact.size());
  }
}

TEST_CASE("what a combiner emits is partitioned and sorted again") {
  MapOutput::Options options{2};
  options.buffer_size = 2000;
  options.combined_buffer_size = 500;
  options.merge = {3, mib};
  options.combine = [](RecordStream& sorted, RecordSink& combined) {
    for (auto batch = sorted.next_batch(); !batch.empty(); batch = sorted.next_batch()) {
      for (const auto& record : batch) combined.add(record.value(), "");
    }
  };
  const auto records = test::Random(1).records(500);
  std::vector<Records> expected(2);
  for (const auto& record : records) expected[partition_of(record.second, 2)].emplace_back(record.second, "");
  CHECK((map_output(records, options) == std::vector{sorted_by_key(expected[0]), sorted_by_key(expected[1])}));
}

TEST_CASE("a folding table gives every key's total, however little memory it has") {
  for (int seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    test::Random random(seed);
    test::FakeTask task;
    task.memory = seed % 2 == 0 ? 64 * mib : 1;
    auto records = random.records(random.below(12'000));
    records.emplace_back(std::string(5000, 'k'), "");
    std::map<std::string, std::int64_t> expected;
    const auto table = std::make_unique<detail::FoldTable<std::int64_t, std::plus<>>>(task, std::plus(), task);
    for (const auto& [key, number] : records) {
      table->add(key, std::ssize(number) - 3);
      expected[key] += std::ssize(number) - 3;
    }
    REQUIRE(table->finish().added == std::ssize(records));
    std::map<std::string, std::int64_t> totals;
    Decoder in;
    for (const auto& [key, value] : task.added) totals[key] += detail::decode<std::int64_t>(in, value);
    REQUIRE((totals == expected));
    if (task.memory > 1) REQUIRE(task.added.size() == expected.size());
  }
}

TEST_CASE("ranges keep the order of keys, and share out one that is most of the input") {
  for (int seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    test::Random random(seed);
    const int reducers = 2 + static_cast<int>(random.below(20));
    auto records = random.records(1000);
    records.resize(4000, records.front());
    std::vector<Sample> samples;
    for (const auto& record : records) samples.push_back({record.first});
    detail::Stage stage;
    stage.by_range = true;
    stage.spreads_equal_keys = seed % 2 == 0;
    const auto partitioner = make_partitioner(stage, reducers, choose_cuts(samples, reducers));
    std::vector<Records> parts(reducers);
    std::map<std::string, std::set<int>> homes;
    for (const auto& [key, value] : records) {
      const int partition = partitioner(key, "");
      parts.at(partition).emplace_back(key, "");
      homes[key].insert(partition);
    }
    Records joined;
    std::size_t largest = 0;
    for (const auto& part : parts) {
      std::ranges::copy(sorted_by_key(part), std::back_inserter(joined));
      largest = std::max(largest, part.size());
    }
    REQUIRE(std::ranges::is_sorted(joined));
    if (stage.spreads_equal_keys) {
      REQUIRE(largest <= 2 * records.size() / reducers);
    } else {
      REQUIRE(std::ranges::all_of(homes, [](const auto& entry) { return entry.second.size() == 1; }));
    }
  }
}

}  // namespace
}  // namespace heddle::mr
