#include "mrruntime/streaming/command_words.h"

namespace heddle::streaming {

std::vector<Word> command_words(std::string_view command) {
  std::vector<Word> words;
  char quote = 0;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= command.size(); ++i) {
    const char c = i < command.size() ? command[i] : quote;
    const bool is_quote = c == '\'' || c == '"';
    if (i < command.size() && (quote != 0 ? c != quote : c != ' ' && !is_quote)) continue;
    if (i > start) words.push_back({std::string(command.substr(start, i - start)), quote != 0, start});
    quote = quote == 0 && is_quote ? c : '\0';
    start = i + 1;
  }
  return words;
}

}  // namespace heddle::streaming
