#include "heddle/text.h"

#include <cstring>

#include "mrruntime/sort/simd.h"

namespace heddle {

std::size_t detail::find_word_edges(std::string_view text, bool in_word, Positions& edges) {
  return mr::kernels().find_word_edges(text, in_word, edges);
}

std::size_t detail::find_line_ends(std::string_view text, Positions& ends) {
  return mr::kernels().find_line_ends(text, ends);
}

std::int64_t count_lines(std::string_view text) { return mr::kernels().count_lines(text); }

std::size_t find_text(std::string_view text, std::string_view needle) { return mr::kernels().find_text(text, needle); }

std::size_t find_line_end(std::string_view text, std::size_t from) {
  // A stretch at a time, so that a text with only one kind of ending is not searched to its end for the other.
  constexpr std::size_t stretch = 512;
  for (; from < text.size(); from += stretch) {
    const auto some = text.substr(from, stretch);
    const auto feed = some.find('\n');
    const auto end = std::min(feed, some.substr(0, feed).find('\r'));
    if (end != std::string_view::npos) return from + end;
  }
  return std::string_view::npos;
}

std::size_t whole_lines(std::string_view text, std::size_t from) {
  if (text.ends_with('\r')) text.remove_suffix(1);  // An LF may follow.
  std::size_t end = 0;
  for (const char ending : {'\n', '\r'}) {
    if (from >= text.size()) break;
    const auto* last = static_cast<const char*>(::memrchr(text.data() + from, ending, text.size() - from));
    if (last != nullptr) from = end = last - text.data() + 1;
  }
  return end;
}

}  // namespace heddle
