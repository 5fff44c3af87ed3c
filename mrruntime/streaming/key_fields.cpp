#include "mrruntime/streaming/key_fields.h"

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>

#include "common/error.h"
#include "common/text.h"
#include "heddle/text.h"

namespace heddle::streaming {
namespace {

constexpr std::size_t none = std::string_view::npos;

std::string_view take_while(std::string_view& text, std::string_view allowed) {
  const auto taken = text.substr(0, text.find_first_not_of(allowed));
  text.remove_prefix(taken.size());
  return taken;
}

std::string_view take_digits(std::string_view& text) {
  const auto* end = std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; });
  const std::string_view digits(text.begin(), end);
  text.remove_prefix(digits.size());
  return digits;
}

bool take(std::string_view& text, char c) {
  const bool there = text.starts_with(c);
  if (there) text.remove_prefix(1);
  return there;
}

/// Any number of digits, compared exactly. What is no number counts as 0, as in `sort -n`.
void encode_number(std::string_view text, Encoder& out) {
  const bool negative = take(text, '-');
  while (take(text, '0')) {
  }
  const auto whole = take_digits(text);
  auto fraction = take(text, '.') ? take_digits(text) : "";
  while (fraction.ends_with('0')) fraction.remove_suffix(1);
  if (whole.empty() && fraction.empty()) return out.put(2);
  out.put(negative ? 1 : 3);
  const auto start = out.size();
  Encoding<std::size_t>::write(out, whole.size(), false);
  out.append(whole);
  out.append_delimited(fraction);
  if (negative) out.invert_from(start);
}

/// Calls `each` with the code points that Java reads from `bytes`: one U+FFFD for each malformed sequence.
template <class Each>
void for_each_code_point(std::string_view bytes, Each each) {
  for (std::size_t i = 0; i < bytes.size();) {
    const auto lead = static_cast<unsigned char>(bytes[i++]);
    const int trailing = lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    char32_t point = trailing == 0 ? lead : lead & (0x3f >> trailing);
    int low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    int high = lead == 0xf4 ? 0x8f : 0xbf;
    int read = 0;
    for (; read < trailing && i < bytes.size(); ++read, ++i, low = 0x80, high = 0xbf) {
      const auto next = static_cast<unsigned char>(bytes[i]);
      if (next < low || next > high) break;
      point = point << 6 | (next & 0x3f);
    }
    const bool valid = lead < 0x80 || (trailing > 0 && read == trailing && (point < 0xd800 || point > 0xdfff));
    each(valid ? point : U'\uFFFD');
  }
}

bool is_ascii(std::string_view bytes) {
  unsigned char all = 0;
  for (const unsigned char byte : bytes) all |= byte;
  return all < 0x80;
}

}  // namespace

std::uint32_t hadoop_hash(std::string_view bytes, std::uint32_t start) {
  // Eight bytes a step, whose products do not wait for one another.
  constexpr std::size_t step = 8;
  static constexpr auto powers = [] {
    std::array<std::uint32_t, step + 1> all{1};
    for (std::size_t i = 1; i <= step; ++i) all.at(i) = 31 * all.at(i - 1);
    return all;
  }();
  const auto term = [&](std::size_t i) { return static_cast<std::uint32_t>(static_cast<std::int8_t>(bytes[i])); };
  std::uint32_t hash = start;
  std::size_t at = 0;
  for (; at + step <= bytes.size(); at += step) {
    std::uint32_t sum = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < step; ++i) sum += powers[step - 1 - i] * term(at + i);
    hash = hash * powers[step] + sum;
  }
  for (; at < bytes.size(); ++at) hash = 31 * hash + term(at);
  return hash;
}

KeyFields::KeyFields(std::string_view options, std::string separator) : separator_(std::move(separator)) {
  if (separator_.empty()) throw Error(Code::invalid, "the separator of key fields is empty.");
  std::vector<std::string_view> words;
  for_each_word(options, [&](std::string_view word) { words.push_back(word); });
  Spec whole;
  for (std::size_t i = 0; i < words.size(); ++i) {
    auto word = words[i];
    if (word.starts_with("-k")) {
      specs_.push_back(parse_spec(word == "-k" && i + 1 < words.size() ? words[++i] : word.substr(2)));
    } else if (take(word, '-') && !word.empty() && word.find_first_not_of("nr") == none) {
      whole.numeric |= word.find('n') != none;
      whole.reverse |= word.find('r') != none;
    } else {
      throw Error(Code::invalid, "'{}' is not a key option. Use -n, -r, or -k as in -k2,2nr.", words[i]);
    }
  }
  if (specs_.empty() && !words.empty()) specs_.emplace_back();
  for (auto& spec : specs_) {
    if (!spec.numeric && !spec.reverse) std::tie(spec.numeric, spec.reverse) = std::tie(whole.numeric, whole.reverse);
  }
}

KeyFields::Spec KeyFields::parse_spec(std::string_view text) {
  Spec spec;
  auto rest = text;
  const auto read_position = [&](std::size_t& field, std::size_t& byte) {
    const auto number = [&](std::size_t& into) {
      const auto read = to_number<std::uint32_t>(take_digits(rest));
      into = read.value_or(0);
      return read.has_value();
    };
    const bool valid = number(field) && (!take(rest, '.') || number(byte));
    const auto letters = take_while(rest, "nr");
    spec.numeric |= letters.find('n') != none;
    spec.reverse |= letters.find('r') != none;
    return valid;
  };
  const bool valid = read_position(spec.first_field, spec.first_byte) &&
                     (!take(rest, ',') || read_position(spec.last_field, spec.last_byte));
  if (valid && rest.empty() && spec.first_field > 0 && spec.first_byte > 0) return spec;
  throw Error(Code::invalid, "'-k{}' is not a key. Write -kFIELD[.BYTE][nr][,FIELD[.BYTE][nr]], counting from 1.",
              text);
}

std::size_t KeyFields::field_start(std::string_view key, std::size_t field) const {
  std::size_t start = 0;
  for (; field > 1; --field) {
    start = separator_.size() == 1 ? key.find(separator_[0], start) : key.find(separator_, start);
    if (start == none) return none;
    start += separator_.size();
  }
  return start;
}

std::optional<std::string_view> KeyFields::select(std::string_view key, const Spec& spec) const {
  const auto first = field_start(key, spec.first_field);
  if (first == none || first + spec.first_byte > key.size()) return std::nullopt;
  const auto begin = first + spec.first_byte - 1;
  auto end = spec.last_field == 0                  ? none
             : spec.last_field == spec.first_field ? first
                                                   : field_start(key, spec.last_field);
  if (end != none) end += spec.last_byte > 0 ? spec.last_byte : cut(key.substr(end), separator_).first.size();
  return key.substr(begin, std::max(end, begin) - begin);
}

void KeyFields::encode(std::string_view key, Encoder& out) const {
  for (const auto& spec : specs_) {
    const auto start = out.size();
    const auto field = select(key, spec);
    out.put(field ? 1 : 0);
    if (field) spec.numeric ? encode_number(*field, out) : out.append_delimited(*field);
    if (spec.reverse) out.invert_from(start);
  }
}

std::uint32_t KeyFields::hash(std::string_view key) const {
  std::uint32_t hash = 0;
  std::string cleaned;
  if (!is_ascii(key)) {
    // Hadoop makes a Java string of the key. With no options it hashes that string's UTF-16.
    namespace utf = boost::locale::utf;
    std::u16string units;
    for_each_code_point(key, [&](char32_t point) {
      utf::utf_traits<char>::encode(point, std::back_inserter(cleaned));
      utf::utf_traits<char16_t>::encode(point, std::back_inserter(units));
    });
    key = cleaned;
    if (specs_.empty()) {
      for (const char16_t unit : units) hash = 31 * hash + unit;
      return hash;
    }
  }
  if (specs_.empty()) return hadoop_hash(key, 0);
  for (const auto& spec : specs_) hash = hadoop_hash(select(key, spec).value_or(""), hash);
  return hash;
}

}  // namespace heddle::streaming
