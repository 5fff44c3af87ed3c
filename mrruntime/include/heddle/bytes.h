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

/// Those 16 bytes, which hold anything past the end of `bytes`.
inline void read_16(void* to, std::string_view bytes) {
  const char* start = bytes.data();
  asm("" : "+r"(start));  // The compiler must not reason from the size of the object.
  std::memcpy(to, start, 16);
}

/// Returns the end of the copy.
inline char* copy_bytes(char* to, std::string_view bytes) {
  if (!bytes.empty()) std::memcpy(to, bytes.data(), bytes.size());
  return to + bytes.size();
}

/// The position of the first byte that is 0 or 1, or the size.
inline std::size_t find_zero_or_one(std::string_view bytes) {
  using Lanes = unsigned char __attribute__((vector_size(16)));
  std::size_t at = 0;
  for (; at < bytes.size(); at += sizeof(Lanes)) {
    const std::string_view rest(bytes.data() + at, bytes.size() - at);
    Lanes lanes{};
    if (rest.size() >= sizeof lanes || can_read_16(rest)) [[likely]] {
      read_16(&lanes, rest);
    } else {
      std::memcpy(&lanes, rest.data(), rest.size());
    }
    const auto found = std::bit_cast<unsigned __int128>(lanes < 2);
    if (found == 0) continue;
    const auto low = static_cast<std::uint64_t>(found);
    const auto high = static_cast<std::uint64_t>(found >> 64);
    at += (low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(high)) / 8;
    break;
  }
  return at < bytes.size() ? at : bytes.size();
}

}  // namespace heddle::detail
