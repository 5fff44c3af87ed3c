// Input formats. One of your own needs only the same two members:
//
//   std::vector<Split> splits(const Planning&) const;        runs once, in the client
//   void read(const Split&, Task&, auto&& each) const;       calls each(fields...) for every record, in a map
//
// file_splits, pieces_of and the two readers below do the work for anything that lives in files.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stage.h"
#include "text.h"

namespace heddle {

/// Files, folders and globs. Names that start with '_' or '.' are skipped.
using Paths = std::vector<std::string>;

/// Splits of about equal size: large files are cut, and small ones are packed together. With a `record_size`, cuts
/// fall between records; with whole_files, there are none.
std::vector<Split> file_splits(const Paths& paths, const Planning& planning, std::int64_t record_size = 1);
inline constexpr std::int64_t whole_files = INT64_MAX;
/// Splits of `lines` lines each. It reads the files to find them.
std::vector<Split> line_count_splits(const Paths& paths, const Planning& planning, std::int64_t lines);
std::vector<InputPiece> pieces_of(const Split& split);

/// Reads a split's text in blocks of whole records, decompressing by each file's ending. Every record of a file
/// belongs to exactly one split, wherever the cuts fall. A UTF-8 byte-order mark at a file's start is dropped.
class TextReader {
 public:
  /// Records end at `delimiter`, or at LF, CR or CRLF if it is empty.
  TextReader(std::vector<InputPiece> pieces, Task& task, std::string delimiter = "");
  ~TextReader();

  /// Records with their endings, all from one file, and valid until the next call. Empty at the end.
  std::string_view next();
  /// Where in its file's text a record of the current block starts.
  std::int64_t offset_of(std::string_view record) const;

  template <class Each>
  void for_each_record(std::string_view block, Each&& each) const {
    if (delimiter_.empty()) return for_each_line(block, each);
    while (!block.empty()) {
      const auto [record, rest] = cut(block, delimiter_);
      each(record);
      block = rest;
    }
  }

 private:
  class Pieces;
  std::string delimiter_;
  std::unique_ptr<Pieces> pieces_;
};

/// Reads a split in blocks of whole records of one size, decompressing by each file's ending.
class FixedReader {
 public:
  FixedReader(std::vector<InputPiece> pieces, Task& task, std::size_t record_size);
  ~FixedReader();

  /// All from one file, and valid until the next call. Empty at the end.
  std::string_view next();

 private:
  class Pieces;
  std::unique_ptr<Pieces> pieces_;
};

/// each(std::string_view line)
struct Lines {
  Paths paths;
  /// Replaces the line endings. If empty, -D textinputformat.record.delimiter may.
  std::string delimiter = {};

  std::vector<Split> splits(const Planning& planning) const { return file_splits(paths, planning); }
  void read(const Split& split, Task& task, auto&& each) const {
    TextReader reader(pieces_of(split), task,
                      delimiter.empty() ? task.settings().text("textinputformat.record.delimiter") : delimiter);
    for (std::string_view block; !(block = reader.next()).empty();) reader.for_each_record(block, each);
  }
};

/// each(std::string_view text), with many whole lines at a time, endings included. Quickest when lines do not matter.
struct TextBlocks {
  Paths paths;

  std::vector<Split> splits(const Planning& planning) const { return file_splits(paths, planning); }
  void read(const Split& split, Task& task, auto&& each) const {
    TextReader reader(pieces_of(split), task);
    for (std::string_view block; !(block = reader.next()).empty();) each(block);
  }
  /// What a call adds to "Map input records"; without this member, one.
  static std::int64_t records_in(std::string_view block) { return count_lines(block); }
};

/// each(std::string_view key, std::string_view value), from lines that are cut at their first separator.
struct KeyValueLines {
  Paths paths;
  std::string separator = "\t";

  std::vector<Split> splits(const Planning& planning) const { return file_splits(paths, planning); }
  void read(const Split& split, Task& task, auto&& each) const {
    Lines().read(split, task, [&](std::string_view line) {
      const auto [key, value] = cut(line, separator);
      each(key, value);
    });
  }
};

/// each(std::string_view line), with one map for every `lines_per_map` lines: for lines that each stand for much work.
struct NLines {
  Paths paths;
  std::int64_t lines_per_map = 1;

  std::vector<Split> splits(const Planning& planning) const {
    return line_count_splits(paths, planning, lines_per_map);
  }
  void read(const Split& split, Task& task, auto&& each) const {
    TextBlocks().read(split, task, [&](std::string_view block) { for_each_line(block, each); });
  }
};

/// each(std::string_view record)
struct FixedRecords {
  Paths paths;
  std::size_t record_size = 0;

  std::vector<Split> splits(const Planning& planning) const {
    return file_splits(paths, planning, static_cast<std::int64_t>(record_size));
  }
  void read(const Split& split, Task& task, auto&& each) const {
    FixedReader reader(pieces_of(split), task, record_size);
    for (std::string_view block; !(block = reader.next()).empty();) {
      for (std::size_t at = 0; at < block.size(); at += record_size)
        each(std::string_view(block.data() + at, record_size));
    }
  }
};

/// each(std::int64_t number), for every number from 0 to count - 1: for jobs that make their own input.
struct Numbers {
  std::int64_t count = 0;
  /// One number is as much work as this many bytes of input.
  std::int64_t weight = 100;

  std::vector<Split> splits(const Planning& planning) const;
  void read(const Split& split, Task& task, auto&& each) const {
    constexpr std::int64_t step = 4096;
    const auto range = range_of(split);
    for (auto first = range.first; first < range.second; first += step) {
      const auto end = std::min(range.second, first + step);
      task.advance((end - first) * weight);
      for (auto number = first; number < end; ++number) each(std::int64_t{number});
    }
  }

 private:
  static std::pair<std::int64_t, std::int64_t> range_of(const Split& split);
};

}  // namespace heddle
