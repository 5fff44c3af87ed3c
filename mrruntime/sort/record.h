// A record in memory and on disk: the key's size and the value's as varints, then the key, then the value.
// Every buffer of records has `padding` readable bytes after it, so these functions may load whole words.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "heddle/bytes.h"
#include "heddle/stage.h"

namespace heddle::mr {

using detail::Record;
using detail::RecordSink;
using detail::RecordStream;

constexpr std::size_t padding = 64;
constexpr std::size_t max_record_header = 10;

inline char* write_varint(char* out, std::size_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out = static_cast<char>(value);
  return out + 1;
}

inline const char* read_varint(const char* in, std::uint32_t& value) {
  value = static_cast<unsigned char>(*in++);
  if (value < 0x80) [[likely]] {
    return in;
  }
  value &= 0x7f;
  for (int shift = 7; shift < 32; shift += 7) {
    const std::uint32_t byte = static_cast<unsigned char>(*in++);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) break;
  }
  return in;
}

/// Returns the end of what it wrote.
inline char* write_record(char* out, std::string_view key, std::string_view value) {
  out = write_varint(write_varint(out, key.size()), value.size());
  return detail::copy_bytes(detail::copy_bytes(out, key), value);
}

inline Record read_record(const char* in) {
  Record record{};
  record.bytes = read_varint(read_varint(in, record.key_size), record.value_size);
  return record;
}

inline const char* end_of(const Record& record) { return record.bytes + record.key_size + record.value_size; }

/// Both ranges must be followed by padding, which may be overwritten.
inline void copy_padded(char* to, const char* from, std::size_t size) {
  std::memcpy(to, from, padding);
  if (size <= padding) return;
  std::memcpy(to + padding, from + padding, padding);
  if (size > 2 * padding) std::memcpy(to + 2 * padding, from + 2 * padding, size - 2 * padding);
}

inline std::uint64_t load_word(const char* bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// How many of the first `limit` bytes agree.
inline std::size_t common_prefix(const char* left, const char* right, std::size_t limit) {
  for (std::size_t at = 0; at < limit; at += sizeof(std::uint64_t)) {
    const auto difference = load_word(left + at) ^ load_word(right + at);
    if (difference != 0) return std::min(limit, at + std::countr_zero(difference) / 8);
  }
  return limit;
}

constexpr int length_bits = 3;

/// The first `width` (at most 7) of `size` bytes, filled up with zeros, followed by how many of them there are.
/// These numbers sort as the bytes do. Two that are equal and short of `width` come from equal bytes.
inline std::uint64_t key_chunk(const char* bytes, std::size_t size, std::size_t width) {
  const auto present = std::min(size, width);
  const auto kept = __builtin_bswap64(load_word(bytes)) & ~(~std::uint64_t{0} >> (8 * present));
  return kept >> (64 - 8 * width - length_bits) | present;
}

inline std::size_t chunk_length(std::uint64_t chunk) { return chunk & ((1U << length_bits) - 1); }

}  // namespace heddle::mr
