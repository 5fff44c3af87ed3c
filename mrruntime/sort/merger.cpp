#include "mrruntime/sort/merger.h"

#include <unistd.h>

#include <cstdlib>

namespace heddle::mr {
namespace {

// A key is cut into columns of five bytes. Its code holds the first column in which it differs from a smaller key,
// counted downwards, and then that column's chunk. Of two codes against the same key, the smaller is the smaller key's.
constexpr std::size_t width = 5;
constexpr int chunk_bits = 8 * width + length_bits;
constexpr std::size_t columns = std::size_t{1} << 20;
constexpr std::uint64_t same_key = 0;
/// It differs somewhere beyond the last column.
constexpr std::uint64_t differs_late = width;
constexpr std::uint64_t no_record = ~std::uint64_t{0};

std::uint64_t code_at(const Record& record, std::size_t first_difference) {
  const auto column = first_difference / width;
  if (column >= columns) return differs_late;
  const auto start = column * width;
  return (columns - column) << chunk_bits | key_chunk(record.bytes + start, record.key_size - start, width);
}

std::uint64_t code_after(const Record& previous, const Record& record) {
  const auto shared = common_prefix(previous.bytes, record.bytes, std::min(previous.key_size, record.key_size));
  const auto code = code_at(record, shared);
  return shared == record.key_size ? same_key : code;
}

std::int64_t memory_of(const Run& run) {
  constexpr std::int64_t overhead = 768;
  return run.extent.largest_block + std::min(run.extent.largest_block, run.extent.length) + overhead;
}

}  // namespace

Merger::Merger(std::vector<Run> runs, std::function<void(std::int64_t)> advance)
    : look_ahead_(std::clamp<std::size_t>(4096 / (runs.size() + 1), 8, 64)), advance_(std::move(advance)) {
  const auto count = runs.size();
  readers_.reserve(count);
  for (auto& run : runs) readers_.emplace_back(std::move(run));
  cursors_.resize(count);
  coded_.resize(count * look_ahead_);
  losers_.resize(count);
  // Node n has the children 2n and 2n + 1, and run r is the leaf count + r.
  std::vector<Entry> winners(2 * count + 2, {no_record, 0});
  for (std::size_t run = 0; run < count; ++run) {
    winners[count + run] = {no_record, run};
    if (!load_block(run)) continue;
    read_ahead(run, {});
    winners[count + run].code = code_at(cursors_[run].current->record, 0);
  }
  for (auto node = count; node-- > 1;) {
    auto winner = winners[2 * node];
    losers_[node] = winners[2 * node + 1];
    if (losers_[node].code == winner.code) {
      winner = break_tie(losers_[node], winner);
    } else if (losers_[node].code < winner.code) {
      std::swap(losers_[node], winner);
    }
    winners[node] = winner;
  }
  winner_ = winners[1];
}

bool Merger::load_block(std::size_t run) {
  const auto before = readers_[run].bytes_read();
  const auto block = readers_[run].next_block();
  if (block.empty()) return false;
  if (advance_) advance_(readers_[run].bytes_read() - before);
  cursors_[run].unread = block;
  return true;
}

void Merger::read_ahead(std::size_t run, Record previous) {
  auto& cursor = cursors_[run];
  Coded* const first = coded_.data() + run * look_ahead_;
  Coded* const last = first + look_ahead_;
  Coded* coded = first;
  const char* next = cursor.unread.data();
  const char* const block_end = next + cursor.unread.size();
  for (; coded != last && next != block_end; ++coded) {
    const auto record = read_record(next);
    next = end_of(record);
    __builtin_prefetch(next + 8 * padding);
    coded->record.bytes = record.bytes;
    coded->record.key_size = record.key_size;
    coded->record.value_size = record.value_size;
    coded->code = code_after(previous, record);
    previous = record;
  }
  cursor = {first, coded, {next, block_end}};
}

Merger::Entry Merger::first_after_block(std::size_t run) {
  auto previous = cursors_[run].current->record;
  last_key_.reserve(previous.key_size);
  previous.key().copy(last_key_.data(), previous.key_size);
  previous.bytes = last_key_.data();
  if (!load_block(run)) return {no_record, run};
  read_ahead(run, previous);
  return {cursors_[run].current->code, run};
}

/// Plays a match of equal codes. Leaves the loser in `loser`, with its code against the winner, which it returns.
Merger::Entry Merger::break_tie(Entry& loser, Entry other) const {
  const auto code = other.code;
  if (code == no_record) return other;
  auto first = std::min(loser.run, other.run);
  auto second = std::max(loser.run, other.run);
  std::uint64_t second_code = same_key;
  if (chunk_length(code) == width) {
    const auto* left = &cursors_[first].current->record;
    const auto* right = &cursors_[second].current->record;
    const auto start = code == differs_late ? columns * width : (columns - (code >> chunk_bits) + 1) * width;
    const std::size_t shorter = std::min(left->key_size, right->key_size);
    const auto shared = start + common_prefix(left->bytes + start, right->bytes + start, shorter - start);
    const bool reversed = shared < shorter ? static_cast<unsigned char>(left->bytes[shared]) >
                                                 static_cast<unsigned char>(right->bytes[shared])
                                           : left->key_size > right->key_size;
    if (reversed) {
      std::swap(first, second);
      right = left;
    }
    if (shared < right->key_size) second_code = code_at(*right, shared);
  }
  loser = {second_code, second};
  return {code, first};
}

/// Takes a run's new record up the tree, and returns the next winner.
inline Merger::Entry Merger::replay(Entry candidate) {
  Entry* const losers = losers_.data();
  for (auto node = (losers_.size() + candidate.run) / 2; node > 0; node /= 2) {
    const Entry waiting = losers[node];
    if (waiting.code == candidate.code) [[unlikely]] {
      candidate = break_tie(losers[node], candidate);
      continue;
    }
    // A mask, not a branch: who wins cannot be predicted.
    const std::uint64_t swap = -static_cast<std::uint64_t>(waiting.code < candidate.code);
    const auto codes = (waiting.code ^ candidate.code) & swap;
    const auto runs = (waiting.run ^ candidate.run) & swap;
    losers[node] = {waiting.code ^ codes, waiting.run ^ runs};
    candidate = {candidate.code ^ codes, candidate.run ^ runs};
  }
  return candidate;
}

std::span<const Record> Merger::next_batch() {
  auto winner = std::exchange(block_spent_, false) ? replay(first_after_block(winner_.run)) : winner_;
  std::size_t count = 0;
  while (count < batch_.size() && winner.code != no_record) {
    Cursor& cursor = cursors_[winner.run];
    Record& leaving = batch_[count++] = cursor.current->record;
    leaving.repeats_key = winner.code == same_key;
    if (cursor.current + 1 != cursor.end) [[likely]] {
      ++cursor.current;
    } else if (block_spent_ = cursor.unread.empty(); block_spent_) {
      break;  // Loading a block would overwrite records of this batch.
    } else {
      read_ahead(winner.run, leaving);
    }
    winner.code = cursor.current->code;
    // A repeat within the winning run stays ahead of all that its twin beat.
    if (winner.code != same_key) winner = replay(winner);
  }
  winner_ = winner;
  records_ += static_cast<std::int64_t>(count);
  return {batch_.data(), count};
}

const std::shared_ptr<const File>& SpillFile::file() {
  if (file_) return file_;
  auto path = directory_ + "/spill-XXXXXX";
  Fd fd(::mkostemp(path.data(), O_CLOEXEC));
  if (!fd) throw_errno("cannot create a file in {}", directory_);
  ::unlink(path.c_str());
  return file_ = std::make_shared<File>(std::move(fd), path);
}

RunWriter& SpillFile::writer() {
  if (!writer_) writer_.emplace([file = file()](std::string_view bytes) { file->write(bytes); }, 0, codec_);
  return *writer_;
}

Run SpillFile::run(const Extent& extent) {
  if (writer_) writer_->flush();
  return {reading(file()), extent};
}

std::vector<Run> merge_down(std::vector<Run> runs, const MergeLimits& limits, std::int64_t& spilled) {
  std::erase_if(runs, [](const Run& run) { return run.extent.length == 0; });
  const auto fits = [&](std::int64_t count, std::int64_t memory) {
    return count <= 2 || (count <= limits.factor && memory <= limits.memory);
  };
  while (true) {
    std::int64_t count = std::ssize(runs);
    std::int64_t memory = 0;
    for (const auto& run : runs) memory += memory_of(run);
    if (fits(count, memory)) return runs;

    // One round, from the front, that stops as soon as what is left fits.
    SpillFile spill(limits.spill_directory, limits.codec);
    std::vector<Run> merged;
    for (auto next = runs.begin(); next != runs.end();) {
      std::vector<Run> group;
      std::int64_t group_memory = 0;
      std::int64_t largest = 0;
      do {
        group_memory += memory_of(*next);
        largest = std::max(largest, memory_of(*next));
        group.push_back(std::move(*next++));
      } while (next != runs.end() && fits(std::ssize(group) + 1, group_memory + memory_of(*next)) &&
               !fits(count - std::ssize(group) + 1, memory - group_memory + largest));
      if (group.size() == 1) {
        merged.push_back(std::move(group.front()));
        continue;
      }
      count -= std::ssize(group) - 1;
      Merger merger(std::move(group));
      spill.writer().add_all(merger);
      spilled += merger.records();
      memory += memory_of(merged.emplace_back(spill.run(spill.writer().end_run()))) - group_memory;
    }
    runs = std::move(merged);
  }
}

}  // namespace heddle::mr
