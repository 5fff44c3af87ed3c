#include "heddle/encoding.h"

#include <algorithm>

#include "common/error.h"

// A delimited string ends with the byte 0. Within it, 0 is written 1 1, and 1 is written 1 2, which keeps the order.

namespace heddle {
namespace {

constexpr char escape = 1;

}  // namespace

void Encoder::grow(std::size_t more) {
  constexpr std::size_t least = 256;
  capacity_ = std::max({least, size_ + more + least, capacity_ + capacity_ / 2});
  auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
  bytes().copy(larger.get(), size_);
  data_ = std::move(larger);
}

void Encoder::append_escaped(std::string_view bytes) {
  while (true) {
    const auto plain = detail::find_zero_or_one(bytes);
    append(bytes.substr(0, plain));
    if (plain == bytes.size()) return put(0);
    put(escape);
    put(static_cast<char>(bytes[plain] + 1));
    bytes.remove_prefix(plain + 1);
  }
}

std::string_view Decoder::take_escaped(std::string_view start) {
  auto& text = kept_.emplace_front(start);
  do {
    text += static_cast<char>(take_byte() - 1);
    text += take(detail::find_zero_or_one(rest_));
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
