// Streaming's commands, cut into words as Hadoop cuts them. There is no shell.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace heddle::streaming {

struct Word {
  std::string text;
  bool quoted = false;
  std::size_t offset = 0;  ///< Of its text in the command.
};

/// Spaces separate words. Quotes group, and each one also ends a word. Empty words vanish.
std::vector<Word> command_words(std::string_view command);

}  // namespace heddle::streaming
