// Quick ways through text.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

namespace heddle {
namespace detail {

/// The scanners take at most this much at a time, and may write a little past the positions that they count.
constexpr std::size_t scan_size = 4096;
using Positions = std::array<std::uint16_t, scan_size + 64>;

/// Where each word starts, and where it ends. `in_word` says whether the byte before `text` was part of one.
std::size_t find_word_edges(std::string_view text, bool in_word, Positions& edges);
/// Where each CR and each LF is.
std::size_t find_line_ends(std::string_view text, Positions& ends);

}  // namespace detail

/// Calls `each` with every run of bytes other than space, tab, CR, LF and form feed.
template <class Each>
void for_each_word(std::string_view text, Each&& each) {
  detail::Positions edges;
  const char* open = nullptr;  // A word that has started and not yet ended.
  for (std::size_t start = 0; start < text.size(); start += detail::scan_size) {
    const char* base = text.data() + start;
    const auto count = detail::find_word_edges(text.substr(start, detail::scan_size), open != nullptr, edges);
    if (count == 0) continue;
    std::size_t i = 0;
    if (open != nullptr) each(std::string_view(open, base + edges[i++]));
    for (; i + 1 < count; i += 2) each(std::string_view(base + edges[i], base + edges[i + 1]));
    open = i < count ? base + edges[i] : nullptr;
  }
  if (open != nullptr) each(std::string_view(open, text.data() + text.size()));
}

/// Calls `each` with every line, without its LF, CR or CRLF. The last needs no ending.
template <class Each>
void for_each_line(std::string_view text, Each&& each) {
  detail::Positions ends;
  const char* line = text.data();
  const char* const stop = line + text.size();
  for (std::size_t start = 0; start < text.size(); start += detail::scan_size) {
    const auto count = detail::find_line_ends(text.substr(start, detail::scan_size), ends);
    for (std::size_t i = 0; i < count; ++i) {
      const char* end = text.data() + start + ends[i];
      if (end < line) continue;  // The LF of a CRLF.
      each(std::string_view(line, end));
      line = end + (*end == '\r' && end + 1 < stop && end[1] == '\n' ? 2 : 1);
    }
  }
  if (line < stop) each(std::string_view(line, stop));
}

/// The size of the lines in `text` that have certainly ended, given that more text may follow. No line ends before
/// `from`.
std::size_t whole_lines(std::string_view text, std::size_t from = 0);

/// The position of the first CR or LF from `from` on, or npos.
std::size_t find_line_end(std::string_view text, std::size_t from = 0);

/// As many as for_each_line would give.
std::int64_t count_lines(std::string_view text);

/// As text.find(needle), for long texts.
std::size_t find_text(std::string_view text, std::string_view needle);

/// The bytes before the first `separator`, and those after it. With no separator, all are before it.
inline std::pair<std::string_view, std::string_view> cut(std::string_view text, std::string_view separator = "\t") {
  const auto at = separator.size() == 1 ? text.find(separator[0]) : text.find(separator);
  if (at == std::string_view::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + separator.size())};
}

}  // namespace heddle
