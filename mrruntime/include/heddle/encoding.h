// How keys and values become bytes. Keys are sorted as plain bytes, so every encoding keeps its type's order.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <forward_list>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "bytes.h"

namespace heddle {

/// The type of a key or value that is not there.
struct Nothing {
  bool operator==(const Nothing&) const = default;
};

/// A key, or a field of one, that sorts largest first.
template <class T>
struct Descending {
  Descending() = default;
  Descending(T from) : value(std::move(from)) {}  // NOLINT(google-explicit-constructor): emit(count, …) should work
  T value{};
};

/// A buffer that is filled and cleared once for each record.
class Encoder {
 public:
  /// Room for `size` more bytes; say with advance() how many were used.
  char* reserve(std::size_t size) {
    if (capacity_ - size_ < size) grow(size);
    return data_.get() + size_;
  }
  void advance(std::size_t size) { size_ += size; }
  void put(char byte) {
    *reserve(1) = byte;
    ++size_;
  }
  void append(std::string_view bytes) {
    detail::copy_bytes(reserve(bytes.size()), bytes);
    size_ += bytes.size();
  }
  /// Appends `bytes` and an end mark that sorts before any byte, so that other fields may follow.
  void append_delimited(std::string_view bytes) {
    if (detail::find_zero_or_one(bytes) < bytes.size()) return append_escaped(bytes);
    *detail::copy_bytes(reserve(bytes.size() + 1), bytes) = 0;
    size_ += bytes.size() + 1;
  }
  /// Reverses the order of all that was written since the buffer had `size` bytes.
  void invert_from(std::size_t size) {
    for (; size < size_; ++size) data_[size] = static_cast<char>(~data_[size]);
  }
  void clear() { size_ = 0; }
  std::size_t size() const { return size_; }
  std::string_view bytes() const { return {data_.get(), size_}; }

 private:
  void grow(std::size_t more);
  void append_escaped(std::string_view bytes);

  std::unique_ptr<char[]> data_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

/// Reads fields in order. The views that it returns last until the next reset(), if the bytes do.
class Decoder {
 public:
  Decoder& reset(std::string_view bytes) {
    rest_ = bytes;
    if (!kept_.empty()) kept_.clear();
    return *this;
  }
  std::string_view rest() const { return rest_; }
  std::string_view take(std::size_t size) {
    if (size > rest_.size()) overrun();
    const std::string_view taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }
  unsigned char take_byte() { return static_cast<unsigned char>(take(1)[0]); }
  /// The inverse of Encoder::append_delimited.
  std::string_view take_delimited() {
    const auto plain = take(detail::find_zero_or_one(rest_));
    return take_byte() == 0 ? plain : take_escaped(plain);
  }
  /// Flips every bit of what is left.
  void invert();

 private:
  [[noreturn]] static void overrun();
  std::string_view take_escaped(std::string_view start);

  std::string_view rest_;
  std::forward_list<std::string> kept_;
};

/// Specialise this for a type of your own:
///   static void write(Encoder&, const T&, bool last);  and  static T read(Decoder&, bool last);
/// `last` says that no field follows, so the value need not mark its own end.
template <class T>
struct Encoding;

/// A number, or a tuple of numbers. Only such values are folded in a hash table.
template <class T>
inline constexpr bool is_plain = std::is_arithmetic_v<T> || std::is_same_v<T, Nothing>;
template <class... Fields>
inline constexpr bool is_plain<std::tuple<Fields...>> = std::conjunction_v<std::bool_constant<is_plain<Fields>>...>;
template <class First, class Second>
inline constexpr bool is_plain<std::pair<First, Second>> = is_plain<std::tuple<First, Second>>;

template <class T>
concept StringType = std::same_as<T, std::string> || std::same_as<T, std::string_view>;

template <>
struct Encoding<Nothing> {
  static void write(Encoder& /*out*/, Nothing /*value*/, bool /*last*/) {}
  static Nothing read(Decoder& /*in*/, bool /*last*/) { return {}; }
};

/// 0 to 119 take one byte. Otherwise the first byte gives the sign and the number of bytes that follow.
template <std::integral T>
struct Encoding<T> {
  static constexpr unsigned zero = 0x80;
  static constexpr unsigned small = 120;

  static void write(Encoder& out, T value, bool /*last*/) {
    const auto bits = static_cast<std::uint64_t>(+value);
    bool negative = false;
    if constexpr (std::is_signed_v<T>) negative = value < 0;
    if (bits < small) return out.put(static_cast<char>(zero + bits));
    const auto size = static_cast<unsigned>(std::bit_width((negative ? ~bits : bits) | 1) + 7) / 8;
    char* bytes = out.reserve(9);
    bytes[0] = static_cast<char>(negative ? zero - size : zero + small - 1 + size);
    for (unsigned i = 1; i <= size; ++i) bytes[i] = static_cast<char>(bits >> (8 * (size - i)));
    out.advance(1 + size);
  }

  static T read(Decoder& in, bool /*last*/) {
    const unsigned first = in.take_byte();
    if (first - zero < small) return static_cast<T>(first - zero);
    std::uint64_t bits = first < zero ? ~std::uint64_t{0} : 0;
    for (const unsigned char byte : in.take(first < zero ? zero - first : first - (zero + small - 1))) {
      bits = bits << 8 | byte;
    }
    return static_cast<T>(bits);
  }
};

/// Both zeros are one key, and so are all NaNs, which sort last.
template <std::floating_point T>
struct Encoding<T> {
  static_assert(!std::is_same_v<T, long double>, "use double");
  static constexpr std::uint64_t sign = std::uint64_t{1} << 63;

  static void write(Encoder& out, T value, bool /*last*/) {
    auto bits = std::isnan(value) ? ~sign : std::bit_cast<std::uint64_t>(value == 0 ? 0.0 : static_cast<double>(value));
    bits = (bits & sign) != 0 ? ~bits : bits | sign;
    char* bytes = out.reserve(8);
    for (int i = 0; i < 8; ++i) bytes[i] = static_cast<char>(bits >> (56 - 8 * i));
    out.advance(8);
  }

  static T read(Decoder& in, bool /*last*/) {
    std::uint64_t bits = 0;
    for (const unsigned char byte : in.take(8)) bits = bits << 8 | byte;
    return static_cast<T>(std::bit_cast<double>((bits & sign) != 0 ? bits & ~sign : ~bits));
  }
};

template <StringType T>
struct Encoding<T> {
  static void write(Encoder& out, std::string_view value, bool last) {
    last ? out.append(value) : out.append_delimited(value);
  }
  static T read(Decoder& in, bool last) { return T(last ? in.take(in.rest().size()) : in.take_delimited()); }
};

template <class T>
struct Encoding<Descending<T>> {
  static void write(Encoder& out, const Descending<T>& value, bool /*last*/) {
    const auto start = out.size();
    Encoding<T>::write(out, value.value, false);
    out.invert_from(start);
  }

  static Descending<T> read(Decoder& in, bool last) {
    in.invert();
    auto value = Encoding<T>::read(in, false);
    if (!last) in.invert();
    return value;
  }
};

template <class T>
struct Encoding<std::vector<T>> {
  static void write(Encoder& out, const std::vector<T>& items, bool /*last*/) {
    for (const auto& item : items) {
      out.put(1);
      Encoding<T>::write(out, item, false);
    }
    out.put(0);
  }

  static std::vector<T> read(Decoder& in, bool /*last*/) {
    std::vector<T> items;
    while (in.take_byte() != 0) items.push_back(Encoding<T>::read(in, false));
    return items;
  }
};

namespace detail {

template <class Tuple, class Indexes = std::make_index_sequence<std::tuple_size_v<Tuple>>>
struct TupleEncoding;

template <class Tuple, std::size_t... index>
struct TupleEncoding<Tuple, std::index_sequence<index...>> {
  template <std::size_t i>
  using Field = Encoding<std::tuple_element_t<i, Tuple>>;

  static void write(Encoder& out, const Tuple& tuple, bool last) {
    (Field<index>::write(out, std::get<index>(tuple), last && index + 1 == sizeof...(index)), ...);
  }

  static Tuple read(Decoder& in, bool last) {
    return Tuple{Field<index>::read(in, last && index + 1 == sizeof...(index))...};
  }

  /// The size of the first `count` fields.
  template <std::size_t count>
  static std::size_t prefix_size(std::string_view bytes) {
    static_assert(count < sizeof...(index), "group by fewer fields than the key has");
    Decoder in;
    in.reset(bytes);
    ((index < count ? void(Field<index>::read(in, false)) : void()), ...);
    return bytes.size() - in.rest().size();
  }
};

template <class T>
inline constexpr bool holds_view = std::is_same_v<T, std::string_view>;
template <template <class...> class Holder, class... Parts>
inline constexpr bool holds_view<Holder<Parts...>> =
    std::is_same_v<Holder<Parts...>, std::string_view> || (holds_view<Parts> || ...);

/// What emit() takes for a T.
template <class T>
using Argument = std::conditional_t<StringType<T>, std::string_view, const T&>;

/// A lone string is its own encoding, and is not copied.
template <class T>
std::string_view encode(Encoder& buffer, Argument<T> value) {
  if constexpr (StringType<T>) {
    return value;
  } else {
    buffer.clear();
    Encoding<T>::write(buffer, value, true);
    return buffer.bytes();
  }
}

template <class T>
T decode(Decoder& in, std::string_view bytes) {
  if constexpr (StringType<T>) {
    return T(bytes);
  } else {
    return Encoding<T>::read(in.reset(bytes), true);
  }
}

}  // namespace detail

template <class... Fields>
struct Encoding<std::tuple<Fields...>> : detail::TupleEncoding<std::tuple<Fields...>> {};

template <class First, class Second>
struct Encoding<std::pair<First, Second>> : detail::TupleEncoding<std::pair<First, Second>> {};

}  // namespace heddle
