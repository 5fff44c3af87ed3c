// Operations on the few bytes of a key or a field, where a call into the C library would cost more than the work.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace heddle::detail {

static_assert(std::endian::native == std::endian::little);

/// Whether 16 bytes from the start of `bytes` can be read. They can if they stay within the page of its first byte,
/// whoever owns the rest.
inline bool can_read_16([[maybe_unused]] std::string_view bytes) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  return false;
#else
  return !bytes.empty() && (reinterpret_cast<std::uintptr_t>(bytes.data()) & 4095) <= 4096 - 16;
#endif
}

struct Words {
  std::uint64_t low;
  std::uint64_t high;
};

[[gnu::noinline]] inline Words copy_16(std::string_view bytes) {
  Words words{};
  bytes.copy(reinterpret_cast<char*>(&words), sizeof words);
  return words;
}

/// The first 16 bytes. Any past the end of `bytes` hold anything.
inline Words read_16(std::string_view bytes) {
  if (!can_read_16(bytes)) [[unlikely]] {
    return copy_16(bytes);
  }
  const char* start = bytes.data();
  asm("" : "+r"(start));  // The compiler must not reason from the size of the object.
  Words words{};
  std::memcpy(&words.low, start, sizeof words.low);
  std::memcpy(&words.high, start + sizeof words.low, sizeof words.high);
  return words;
}

/// Returns the end of the copy.
inline char* copy_bytes(char* to, std::string_view bytes) {
  if (!bytes.empty()) std::memcpy(to, bytes.data(), bytes.size());
  return to + bytes.size();
}

/// The position of the first byte that is 0 or 1, or the size.
inline std::size_t find_zero_or_one(std::string_view bytes) {
  constexpr std::uint64_t ones = 0x0101010101010101;
  const auto marks = [](std::uint64_t word) { return (word - 2 * ones) & ~word & 0x80 * ones; };
  std::size_t at = 0;
  for (; at < bytes.size(); at += sizeof(Words)) {
    const auto [low, high] = read_16({bytes.data() + at, bytes.size() - at});
    if ((marks(low) | marks(high)) == 0) continue;
    at += (marks(low) != 0 ? std::countr_zero(marks(low)) : 64 + std::countr_zero(marks(high))) / 8;
    break;
  }
  return at < bytes.size() ? at : bytes.size();
}

}  // namespace heddle::detail
