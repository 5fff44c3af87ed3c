#include "mrruntime/streaming/binary_io.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "heddle/text.h"

namespace heddle::streaming {
namespace {

enum Type : std::uint8_t { bytes_type, byte, boolean, int32, int64, float32, float64, string, vector, list, map };
constexpr unsigned char list_end = 255;
constexpr int max_depth = 100;

template <class Real>
std::string java_text(Real value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  const bool plain =
      value == 0 || (std::abs(value) >= static_cast<Real>(1e-3) && std::abs(value) < static_cast<Real>(1e7));
  std::array<char, 64> buffer{};
  const auto format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  const auto [digits, exponent] =
      cut({buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value, format).ptr}, "e");
  auto text = fmt::format("{}{}", digits, digits.find('.') == std::string_view::npos ? ".0" : "");
  return plain ? text : fmt::format("{}E{}", text, std::stoi(std::string(exponent)));
}

void put_big_endian(std::uint64_t number, int size, Encoder& out) {
  while (size-- > 0) out.put(static_cast<char>(number >> (8 * size)));
}

std::string spaced_hex(std::string_view bytes, std::string_view between) {
  std::string text;
  for (const unsigned char value : bytes) text += fmt::format("{}{:02x}", text.empty() ? "" : between, value);
  return text;
}

/// Walks data, and writes them as text if it is given a string. Once the bytes have run out, all that it reads is zero.
class Walker {
 public:
  Walker(std::string_view bytes, std::string* text) : rest(bytes), text_(text) {}

  std::string_view sized() { return take(count()); }

  void typed(int depth = 0) {
    if (depth > max_depth) throw Error(Code::limit, "a command's typed bytes nest more than {} deep.", max_depth);
    const auto type = number(1);
    switch (type) {
      case byte: return print([value = number(1)] { return std::to_string(static_cast<std::int8_t>(value)); });
      case boolean: return print([value = number(1)] { return value != 0 ? "true" : "false"; });
      case int32: return print([value = number(4)] { return std::to_string(static_cast<std::int32_t>(value)); });
      case int64: return print([value = number(8)] { return std::to_string(static_cast<std::int64_t>(value)); });
      case float32:
        return print([bits = number(4)] { return java_text(std::bit_cast<float>(static_cast<std::uint32_t>(bits))); });
      case float64: return print([bits = number(8)] { return java_text(std::bit_cast<double>(bits)); });
      case string: return print([value = sized()] { return value; });
      case vector:
      case list:
      case map: return items(type, depth);
      default:
        // From 50 to 200, a code is the application's own, for bytes.
        if (type == bytes_type || (type >= 50 && type <= 200))
          return print([value = sized()] { return spaced_hex(value, ""); });
        throw Error(Code::invalid, "a command wrote {}, which is not a type's code in typed bytes.", type);
    }
  }

  std::string_view rest;
  bool ran_out = false;

 private:
  std::string_view take(std::size_t size) {
    ran_out = ran_out || size > rest.size();
    const auto taken = ran_out ? std::string_view() : rest.substr(0, size);
    rest.remove_prefix(taken.size());
    return taken;
  }

  std::uint64_t number(std::size_t size) {
    std::uint64_t value = 0;
    for (const unsigned char next : take(size)) value = value << 8 | next;
    return value;
  }

  std::size_t count() {
    const auto value = number(4);
    if (value > INT32_MAX)
      throw Error(Code::invalid, "a command wrote a negative size. Is its output text, and not binary?");
    return value;
  }

  template <class Make>
  void print(Make make) {
    if (text_ != nullptr) *text_ += make();
  }

  void items(std::uint64_t type, int depth) {
    const auto size = type == list ? SIZE_MAX : count();
    print([&] { return type == map ? "{" : "["; });
    for (std::size_t i = 0; i < size && !ran_out && !(type == list && rest.starts_with(static_cast<char>(list_end)));
         ++i) {
      print([&] { return i > 0 ? ", " : ""; });
      typed(depth + 1);
      if (type != map) continue;
      print([] { return "="; });
      typed(depth + 1);
    }
    if (type == list) take(1);
    print([&] { return type == map ? "}" : "]"; });
  }

  std::string* text_;
};

}  // namespace

Io io_setting(const Settings& settings, const std::string& name) {
  const std::vector<std::string> names = {"text", "keyonlytext", "rawbytes", "typedbytes"};  // In the order of Io.
  // To Hadoop, any other word means text.
  const auto found = std::ranges::find(names, to_lower(settings.text(name)));
  return found == names.end() ? Io::text : static_cast<Io>(found - names.begin());
}

std::optional<std::string_view> take_datum(Io io, std::string_view& bytes) {
  Walker walker(bytes, nullptr);
  std::string_view datum;
  if (io == Io::raw_bytes) {
    datum = walker.sized();
  } else {
    walker.typed();
    datum = bytes.substr(0, bytes.size() - walker.rest.size());
  }
  if (walker.ran_out) return std::nullopt;
  bytes = walker.rest;
  return datum;
}

std::size_t whole_pairs(Io io, std::string_view bytes) {
  std::size_t whole = 0;
  for (auto rest = bytes; take_datum(io, rest) && take_datum(io, rest);) whole = bytes.size() - rest.size();
  return whole;
}

void write_datum(Io io, Io source, std::string_view datum, Encoder& out) {
  if (io == Io::raw_bytes && !is_binary(source)) {
    // Text goes as Hadoop stores it, after a size of its own.
    const int extra = datum.size() < 128 ? 0 : static_cast<int>(std::bit_width(datum.size()) + 7) / 8;
    put_big_endian(1 + extra + datum.size(), 4, out);
    out.put(static_cast<char>(extra == 0 ? datum.size() : -112 - extra));
    put_big_endian(datum.size(), extra, out);
  } else if (io != Io::typed_bytes || source != Io::typed_bytes) {
    if (io == Io::typed_bytes) out.put(source == Io::raw_bytes ? bytes_type : string);
    put_big_endian(datum.size(), 4, out);
  }
  out.append(datum);
}

void write_offset(Io io, std::int64_t offset, Encoder& out) {
  io == Io::typed_bytes ? out.put(int64) : put_big_endian(sizeof offset, 4, out);
  put_big_endian(offset, sizeof offset, out);
}

std::string datum_text(Io source, std::string_view datum) {
  if (source == Io::raw_bytes) return spaced_hex(datum, " ");
  std::string text;
  Walker(datum, &text).typed();
  return text;
}

std::string java_double(double value) { return java_text(value); }

}  // namespace heddle::streaming
