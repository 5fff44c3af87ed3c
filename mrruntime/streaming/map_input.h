// Streaming's input formats: Hadoop's splits, and the text that a mapper reads.
#pragma once

#include <string>
#include <vector>

#include "heddle/encoding.h"
#include "heddle/input.h"
#include "mrruntime/streaming/binary_io.h"

namespace heddle::streaming {

struct InputFormat {
  enum class Kind : std::uint8_t { text, key_value, n_lines, combined, xml };

  /// Throws Code::invalid for a format that only Java could read.
  explicit InputFormat(const Settings& settings);

  std::vector<Split> splits(const Paths& paths, const Planning& planning) const;

  Kind kind = Kind::text;
  Io io;
  bool sends_key;
  std::string separator;  ///< Between key and value, for the mapper.
  std::string key_value_separator;
  std::string delimiter;
  std::string xml_begin;
  std::int64_t max_line;
};

/// The last word of a Java class's name.
std::string simple_class_name(const std::string& name);

class MapInput {
 public:
  MapInput(const InputFormat& format, std::vector<InputPiece> pieces, detail::Runtime& task);

  /// Whole lines that end in LF, or binary pairs, valid until the next call. Empty at the end.
  std::string_view next();
  std::int64_t skipped() const { return skipped_; }

 private:
  void append(std::string_view record, std::string_view block);

  const InputFormat& format_;
  TextReader reader_;
  Encoder lines_;
  std::int64_t& records_;
  std::int64_t skipped_ = 0;
};

}  // namespace heddle::streaming
