// The loops that use vector instructions, compiled for each instruction set and chosen at run time.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "heddle/text.h"

namespace heddle::mr {

struct Kernels {
  const char* name;
  std::size_t (*find_word_edges)(std::string_view text, bool in_word, detail::Positions& edges);
  std::size_t (*find_line_ends)(std::string_view text, detail::Positions& ends);
  std::int64_t (*count_lines)(std::string_view text);
  std::size_t (*find_text)(std::string_view text, std::string_view needle);
  void (*sort)(std::uint64_t* words, std::size_t count);
};

/// Those that this processor can run, best first.
const std::vector<Kernels>& supported_kernels();

inline const Kernels& kernels() {
  static const Kernels best = supported_kernels().front();
  return best;
}

}  // namespace heddle::mr
