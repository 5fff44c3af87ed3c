#include "common/units.h"
#include "heddle/input.h"
#include "mrruntime/formats/source.h"
#include "mrruntime/sort/run.h"

namespace heddle {
namespace {

/// Small enough to stay in the second-level cache while it is used.
constexpr std::size_t read_size = 256 * kib;
constexpr std::size_t none = std::string_view::npos;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// The bytes of one piece after another that have been read and not yet used.
class Window {
 public:
  Window(std::vector<InputPiece> pieces, Task& task) : pieces_(std::move(pieces)), task_(task) {}

  /// Returns false after the last.
  bool open_next_piece() {
    source_.reset();
    if (next_piece_ == pieces_.size()) return false;
    source_ = mr::open_source(pieces_[next_piece_++], task_);
    begin_ = end_ = 0;
    position_ = 0;
    ended_ = false;
    return true;
  }

  const InputPiece& piece() const { return pieces_[next_piece_ - 1]; }
  std::string_view bytes() const { return {buffer_.data() + begin_, end_ - begin_}; }
  /// Of bytes(), counted from the piece's start.
  std::int64_t position() const { return position_; }
  std::optional<std::int64_t> own_size() const { return source_->own_size(); }
  bool ended() const { return ended_; }

  std::string_view take(std::size_t size) {
    const auto taken = bytes().substr(0, size);
    begin_ += size;
    position_ += static_cast<std::int64_t>(size);
    return taken;
  }

  /// Returns false at the end of the file.
  bool read_more() {
    const auto kept = end_ - begin_;
    if (kept > task_.record_limit()) {
      throw Error(Code::limit,
                  "{} has a record longer than this task's limit of {}. Give tasks more memory with --memory.",
                  piece().path, format_bytes(static_cast<std::int64_t>(task_.record_limit())));
    }
    if (begin_ > 0) std::memmove(buffer_.data(), buffer_.data() + begin_, kept);
    begin_ = 0;
    if (buffer_.size() < kept + read_size / 2) buffer_.reserve(kept + std::max(kept / 2, read_size), kept);
    const auto count = ended_ ? 0 : source_->read(buffer_.data() + kept, std::min(buffer_.size() - kept, read_size));
    end_ = kept + count;
    ended_ = count == 0;
    return !ended_;
  }

 private:
  std::vector<InputPiece> pieces_;
  Task& task_;
  std::size_t next_piece_ = 0;
  std::unique_ptr<mr::Source> source_;
  mr::Buffer buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::int64_t position_ = 0;
  bool ended_ = false;
};

}  // namespace

/// Two neighbouring pieces agree on the border between their records, because both take the first record ending that
/// can be told from the bytes after the cut alone.
class TextReader::Pieces {
 public:
  Pieces(std::vector<InputPiece> pieces, Task& task, const std::string& delimiter)
      : window_(std::move(pieces), task), delimiter_(delimiter) {}

  std::string_view next() {
    while (true) {
      if (!in_piece_ && !open_piece()) return {};
      const auto size = block_size();
      window_.take(std::min(size, foreign_));
      block_offset_ = window_.piece().offset + window_.position();
      block_ = window_.take(size - std::min(size, foreign_));
      foreign_ = 0;
      if (!block_.empty()) return block_;
    }
  }

  std::int64_t offset_of(std::string_view record) const {
    const auto offset = block_offset_ + (record.data() - block_.data());
    return offset == first_record_offset_ ? 0 : offset;
  }

 private:
  std::int64_t reach() const { return std::max<std::int64_t>(std::ssize(delimiter_) - 1, 0); }

  /// The end of the first record ending that a reader who started at `cut` would find in `text`, or `none`.
  /// It is known not to start before `from`.
  std::size_t border(std::string_view text, std::int64_t cut, std::size_t from) const {
    from = std::max(cut + reach(), static_cast<std::int64_t>(from));
    if (delimiter_.empty()) {
      const auto at = find_line_end(text, from);
      if (at == none || (text[at] == '\r' && at + 1 == text.size() && !window_.ended())) return none;
      return at + (text.substr(at, 2) == "\r\n" ? 2 : 1);
    }
    // A delimiter such as "aa" can overlap itself. One that no other overlaps from the left is an ending for certain.
    for (auto at = text.find(delimiter_, from); at != none; at = text.find(delimiter_, at + 1)) {
      if (text.find(delimiter_, at - std::min<std::size_t>(at, reach())) == at) return at + delimiter_.size();
    }
    return none;
  }

  /// The end of the last whole record in `text`, which starts with one, or 0. No ending starts before `from`.
  std::size_t whole_records(std::string_view text, std::size_t from) const {
    if (delimiter_.empty()) return whole_lines(text, from);
    std::size_t end = 0;
    for (auto at = text.find(delimiter_, from); at != none; at = text.find(delimiter_, end))
      end = at + delimiter_.size();
    return end;
  }

  /// Where the piece ends, counted from the window's start.
  std::int64_t cut() const { return window_.own_size().value_or(INT64_MAX / 2) - window_.position(); }

  bool open_piece() {
    while (window_.open_next_piece()) {
      first_record_offset_ = 0;
      if (window_.piece().offset == 0) skip_byte_order_mark();
      if (window_.piece().offset == 0 || window_.piece().aligned || skip_to_border()) return in_piece_ = true;
    }
    return false;
  }

  void skip_byte_order_mark() {
    while (window_.bytes().size() < byte_order_mark.size() && window_.read_more()) {
    }
    const auto start = window_.bytes().substr(0, 64);
    if ((start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) && start.size() % 2 == 0 &&
        4 * std::ranges::count(start, '\0') >= std::ssize(start)) {
      throw Error(Code::invalid, "{} is UTF-16. Save it as UTF-8, as with `iconv -f UTF-16 -t UTF-8`.",
                  window_.piece().path);
    }
    if (start.starts_with(byte_order_mark)) first_record_offset_ = std::ssize(window_.take(byte_order_mark.size()));
  }

  /// Returns false if the piece has no record of its own, because its first border is the next piece's too.
  bool skip_to_border() {
    while (true) {
      const bool more = window_.read_more();
      const auto text = window_.bytes();
      const auto start = border(text, 0, 0);
      if (start != none && static_cast<std::int64_t>(start) > cut() + 2 * reach()) return false;
      if (start != none) {
        // The delimiter stays in the window, because it may overlap the one that ends the piece.
        foreign_ = delimiter_.size();
        window_.take(start - foreign_);
        return true;
      }
      if (!more || std::ssize(text) > cut() + 2 * reach()) return false;
      window_.take(text.size() - std::min<std::size_t>(text.size(), 2 * reach() + 1));
    }
  }

  /// Reads until there is a block, and notes whether it is the piece's last.
  std::size_t block_size() {
    for (std::size_t searched = 0;; window_.read_more()) {
      const auto text = window_.bytes();
      // Whole records before the cut are ours. From the cut on, all is kept until the border shows.
      auto last = none;
      if (cut() <= std::ssize(text)) last = window_.piece().aligned ? cut() : border(text, cut(), searched);
      if (last != none || window_.ended()) {
        in_piece_ = false;
        return std::min(last, text.size());
      }
      const auto before_cut = text.substr(0, std::max<std::int64_t>(cut(), 0));
      if (const auto size = whole_records(before_cut, searched); size > 0) return size;
      searched = text.size() - std::min(text.size(), delimiter_.size() + 1);
    }
  }

  Window window_;
  const std::string& delimiter_;
  bool in_piece_ = false;
  std::size_t foreign_ = 0;  ///< Bytes at the window's start that end the piece before.
  std::string_view block_;
  std::int64_t block_offset_ = 0;
  std::int64_t first_record_offset_ = 0;  ///< The byte-order mark counts as part of the first record.
};

TextReader::TextReader(std::vector<InputPiece> pieces, Task& task, std::string delimiter)
    : delimiter_(std::move(delimiter)), pieces_(std::make_unique<Pieces>(std::move(pieces), task, delimiter_)) {}

TextReader::~TextReader() = default;

std::string_view TextReader::next() { return pieces_->next(); }

std::int64_t TextReader::offset_of(std::string_view record) const { return pieces_->offset_of(record); }

class FixedReader::Pieces {
 public:
  Pieces(std::vector<InputPiece> pieces, Task& task, std::size_t record_size)
      : window_(std::move(pieces), task), record_size_(record_size) {}

  std::string_view next() {
    while (in_piece_ || window_.open_next_piece()) {
      const bool more = window_.read_more();
      const auto left = window_.own_size().value_or(INT64_MAX) - window_.position();
      const auto size = static_cast<std::size_t>(std::min(std::ssize(window_.bytes()), left));
      in_piece_ = more && static_cast<std::int64_t>(size) < left;
      if (!in_piece_ && size % record_size_ != 0) {
        mr::throw_damaged(window_.piece().path,
                          fmt::format("it does not end with a whole record of {} bytes", record_size_));
      }
      if (size >= record_size_) return window_.take(size - size % record_size_);
    }
    return {};
  }

 private:
  Window window_;
  std::size_t record_size_;
  bool in_piece_ = false;
};

FixedReader::FixedReader(std::vector<InputPiece> pieces, Task& task, std::size_t record_size)
    : pieces_(std::make_unique<Pieces>(std::move(pieces), task, record_size)) {}

FixedReader::~FixedReader() = default;

std::string_view FixedReader::next() { return pieces_->next(); }

}  // namespace heddle
