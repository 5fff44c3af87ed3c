// The two binary ways in which a command may exchange keys and values, instead of lines.
//
//   rawbytes     each is a 32-bit big-endian size and that many bytes
//   typedbytes   each is a type's code and a value, as in Hadoop's package org.apache.hadoop.typedbytes
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "heddle/encoding.h"
#include "heddle/task.h"

namespace heddle::streaming {

enum class Io : std::uint8_t { text, key_only, raw_bytes, typed_bytes };

inline bool is_binary(Io io) { return io == Io::raw_bytes || io == Io::typed_bytes; }

/// The setting `name`, one of the four stream.{map,reduce}.{input,output}.
Io io_setting(const Settings& settings, const std::string& name);

/// Takes one key or value from the front of `bytes`, unless it has not all come. A typed one keeps its code, and sorts
/// and hashes with it. Throws Code::invalid for bytes that are not `io`.
std::optional<std::string_view> take_datum(Io io, std::string_view& bytes);
/// The size of the whole pairs at the front of `bytes`.
std::size_t whole_pairs(Io io, std::string_view bytes);

/// Appends a key or value that came in as `source`.
void write_datum(Io io, Io source, std::string_view datum, Encoder& out);
void write_offset(Io io, std::int64_t offset, Encoder& out);

/// As Hadoop writes it to a text file.
std::string datum_text(Io source, std::string_view datum);

/// As Java's Double.toString writes it.
std::string java_double(double value);

}  // namespace heddle::streaming
