// Reads bzip2 from the middle of a file.
//
// Each block starts with a 48-bit mark, at any bit, and so does the end of a stream. libbz2 reads only whole streams,
// so each block is copied into a stream of its own. Its checksum then shows that its bounds were right.
#include <bzlib.h>

#include <array>

#include "common/error.h"
#include "common/units.h"
#include "mrruntime/formats/source.h"

namespace heddle::mr {
namespace {

constexpr std::uint64_t block_mark = 0x314159265359;
constexpr std::uint64_t end_mark = 0x177245385090;
constexpr int mark_bits = 48;
constexpr int checksum_bits = 32;
constexpr int stream_header_bits = 32;
/// 900,000 symbols of at most 20 bits, and their tables.
constexpr std::int64_t longest_block_bits = std::int64_t{20} * 1'000'000;

/// A window onto the file, addressed in bits.
class Bits {
 public:
  explicit Bits(std::unique_ptr<storage::Reader> file) : file_(std::move(file)) {}

  std::int64_t size() const { return 8 * file_->size(); }

  /// At most 56 bits. Those past the end are zeros.
  std::uint64_t at(std::int64_t bit, int count) {
    std::uint64_t word = 0;
    for (int i = 0; i < 8; ++i) word = word << 8 | byte(bit / 8 + i);
    return word << (bit % 8) >> (64 - count);
  }

  unsigned char byte(std::int64_t offset) {
    if (offset < start_ || offset >= start_ + std::ssize(window_)) {
      if (offset >= file_->size()) return 0;
      start_ = std::max<std::int64_t>(offset - 8, 0);
      window_.assign(std::min(256 * kib, file_->size() - start_), '\0');
      file_->read_at(start_, window_.data(), window_.size());
    }
    return static_cast<unsigned char>(window_[offset - start_]);
  }

  /// The first mark of either kind at or after `from`.
  std::optional<std::int64_t> find_mark(std::int64_t from) {
    // Wherever a mark starts within a byte, the next byte is one of few.
    static constexpr auto second_bytes = [] {
      std::array<bool, 256> possible{};
      for (int shift = 0; shift < 8; ++shift) {
        for (const auto mark : {block_mark, end_mark}) possible.at(mark >> (32 + shift) & 0xff) = true;
      }
      return possible;
    }();
    for (auto offset = from / 8; 8 * offset + mark_bits <= size(); ++offset) {
      if (!second_bytes.at(byte(offset + 1))) continue;
      const auto word = at(8 * offset, 56);
      for (int shift = 0; shift < 8; ++shift) {
        const auto found = word >> (8 - shift) & ((std::uint64_t{1} << mark_bits) - 1);
        if ((found == block_mark || found == end_mark) && 8 * offset + shift >= from) return 8 * offset + shift;
      }
    }
    return std::nullopt;
  }

 private:
  std::unique_ptr<storage::Reader> file_;
  std::string window_;
  std::int64_t start_ = 0;
};

class BitWriter {
 public:
  void put(std::uint64_t value, int count) {
    pending_ = pending_ << count | value;
    for (pending_bits_ += count; pending_bits_ >= 8; pending_bits_ -= 8)
      bytes += static_cast<char>(pending_ >> (pending_bits_ - 8));
  }

  std::string bytes = "BZh9";

 private:
  std::uint64_t pending_ = 0;
  int pending_bits_ = 0;
};

class Bzip2Source final : public Source {
 public:
  Bzip2Source(std::unique_ptr<storage::Reader> file, const InputPiece& piece, Task& task)
      : bits_(std::move(file)),
        path_(piece.path),
        task_(task),
        reported_(piece.offset),
        end_(piece.offset + piece.length) {
    next_ = piece.offset == 0 ? first_mark_of_stream(0) : bits_.find_mark(8 * piece.offset);
  }
  ~Bzip2Source() override { BZ2_bzDecompressEnd(&stream_); }

  std::size_t read(char* into, std::size_t size) override {
    size = std::min<std::size_t>(size, gib);
    while (in_block_ || open_next_block()) {
      stream_.next_out = into;
      stream_.avail_out = static_cast<unsigned>(size);
      const int status = BZ2_bzDecompress(&stream_);
      const auto count = size - stream_.avail_out;
      // A block is decoded whole before its first byte comes out, so a false mark shows before any has.
      if (status != BZ_STREAM_END && (status != BZ_OK || count == 0)) {
        if (block_has_output_) throw_damaged(path_, "a block's checksum is wrong");
        load_block(*next_ + 1);
        continue;
      }
      block_has_output_ = true;
      in_block_ = status != BZ_STREAM_END;
      produced_ += static_cast<std::int64_t>(count);
      if (count > 0) return count;
    }
    return 0;
  }

  std::optional<std::int64_t> own_size() const override { return own_size_; }

 private:
  /// Absent at the end of the file.
  std::optional<std::int64_t> first_mark_of_stream(std::int64_t bit) {
    if (bit == bits_.size()) return std::nullopt;
    constexpr std::uint64_t signature = 0x425a68;  // "BZh"
    const auto mark = bits_.at(bit + stream_header_bits, mark_bits);
    if (bit > bits_.size() || bits_.at(bit, 24) != signature || (mark != block_mark && mark != end_mark)) {
      throw_damaged(path_, bit > bits_.size() ? "it ends early" : "it is not bzip2 throughout");
    }
    return bit + stream_header_bits;
  }

  bool open_next_block() {
    while (next_ && bits_.at(*next_, mark_bits) == end_mark) {
      next_ = first_mark_of_stream((*next_ + mark_bits + checksum_bits + 7) / 8 * 8);
    }
    const auto reached = std::min(next_.value_or(8 * end_) / 8, end_);
    task_.advance(reached - std::exchange(reported_, reached));
    if (!next_) return false;
    if (*next_ >= 8 * end_ && !own_size_) own_size_ = produced_;
    block_start_ = *next_;
    block_has_output_ = false;
    load_block(block_start_ + mark_bits);
    return in_block_ = true;
  }

  /// Takes the block to end at the first mark from `search_from` on. Data may hold a mark by chance.
  void load_block(std::int64_t search_from) {
    next_ = bits_.find_mark(search_from);
    if (!next_) throw_damaged(path_, "a block is wrong or has no end");
    if (*next_ - block_start_ > longest_block_bits) throw_damaged(path_, "a block is wrong");
    BitWriter lone;
    const auto checksum = bits_.at(block_start_ + mark_bits, checksum_bits);
    for (auto bit = block_start_; bit < *next_; bit += mark_bits) {
      const auto count = static_cast<int>(std::min<std::int64_t>(mark_bits, *next_ - bit));
      lone.put(bits_.at(bit, count), count);
    }
    lone.put(end_mark, mark_bits);
    lone.put(checksum, checksum_bits);  // A stream of one block has that block's.
    lone.put(0, 7);
    packed_ = std::move(lone.bytes);
    BZ2_bzDecompressEnd(&stream_);
    stream_ = {};
    if (BZ2_bzDecompressInit(&stream_, 0, 0) != BZ_OK) throw std::bad_alloc();
    stream_.next_in = packed_.data();
    stream_.avail_in = static_cast<unsigned>(packed_.size());
  }

  Bits bits_;
  std::string path_;
  Task& task_;
  std::int64_t reported_;
  std::int64_t end_;
  std::optional<std::int64_t> next_;  ///< The mark after the current block.
  std::int64_t block_start_ = 0;
  std::string packed_;
  bz_stream stream_{};
  bool in_block_ = false;
  bool block_has_output_ = false;
  std::int64_t produced_ = 0;
  std::optional<std::int64_t> own_size_;
};

}  // namespace

std::unique_ptr<Source> open_bzip2(std::unique_ptr<storage::Reader> file, const InputPiece& piece, Task& task) {
  return std::make_unique<Bzip2Source>(std::move(file), piece, task);
}

}  // namespace heddle::mr
