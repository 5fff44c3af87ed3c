#include "heddle/encoding.h"

#include <algorithm>

#include "common/error.h"

// A delimited string ends with the byte 0. Within it, 0 is written 1 1, and 1 is written 1 2, which keeps the order.

namespace heddle {
namespace {

constexpr char escape = 1;

/// The position of the first byte that is 0 or 1, or the size.
std::size_t find_special(std::string_view bytes) {
  constexpr std::uint64_t ones = 0x0101010101010101;
  std::size_t at = 0;
  for (std::uint64_t word = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, bytes.data() + at, sizeof word);
    if (const auto low = (word - 2 * ones) & ~word & (0x80 * ones); low != 0) return at + std::countr_zero(low) / 8;
  }
  while (at < bytes.size() && static_cast<unsigned char>(bytes[at]) > escape) ++at;
  return at;
}

}  // namespace

void Encoder::grow(std::size_t more) {
  constexpr std::size_t least = 256;
  capacity_ = std::max({least, size_ + more + least, capacity_ + capacity_ / 2});
  auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
  bytes().copy(larger.get(), size_);
  data_ = std::move(larger);
}

void Encoder::append_delimited(std::string_view bytes) {
  while (true) {
    const auto plain = find_special(bytes);
    append(bytes.substr(0, plain));
    if (plain == bytes.size()) return put(0);
    put(escape);
    put(static_cast<char>(bytes[plain] + 1));
    bytes.remove_prefix(plain + 1);
  }
}

std::string_view Decoder::take_delimited() {
  const auto first = take(find_special(rest_));
  if (take_byte() == 0) return first;
  auto& text = kept_.emplace_front(first);
  do {
    text += static_cast<char>(take_byte() - 1);
    text += take(find_special(rest_));
  } while (take_byte() != 0);
  return text;
}

void Decoder::invert() {
  auto& inverted = kept_.emplace_front(rest_);
  for (char& byte : inverted) byte = static_cast<char>(~byte);
  rest_ = inverted;
}

void Decoder::overrun() {
  throw Error(Code::invalid, "a record is shorter than its type. Check that Encoding::read mirrors Encoding::write.");
}

}  // namespace heddle
