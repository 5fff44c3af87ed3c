#include "heddle/text.h"

#include <algorithm>

#include "mrruntime/sort/simd.h"
#include "test/unit/records.h"

namespace heddle {
namespace {

bool is_space(char c) { return std::string_view(" \t\r\n\f").find(c) != std::string_view::npos; }

std::vector<std::string> naive_lines(const std::string& text) {
  std::vector<std::string> lines(1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "\r\n") == 0) continue;
    text[i] == '\n' || text[i] == '\r' ? void(lines.emplace_back()) : lines.back().push_back(text[i]);
  }
  if (lines.back().empty()) lines.pop_back();
  return lines;
}

std::string random_text(test::Random& random, std::size_t longest) {
  const std::vector<std::string> alphabets = {"", std::string("ab \t\r\n\f\v\0\x89", 10), "aaaaaaaaaaaaaaaaab\n",
                                              "\r\n"};
  return random.text(random.below(longest), alphabets[random.below(alphabets.size())]);
}

TEST_CASE("the vector loops of every instruction set agree with plain ones") {
  for (const auto& kernels : mr::supported_kernels()) {
    INFO(kernels.name);
    test::Random random(2);
    for (int round = 0; round < 200; ++round) {
      const auto text = random_text(random, round % 2 == 0 ? 200 : detail::scan_size + 1);
      std::vector<std::uint16_t> edges;
      std::vector<std::uint16_t> ends;
      const bool in_word = round % 3 == 0;
      for (std::size_t i = 0; i < text.size(); ++i) {
        if (is_space(text[i]) == (i == 0 ? in_word : !is_space(text[i - 1]))) edges.push_back(i);
        if (text[i] == '\r' || text[i] == '\n') ends.push_back(i);
      }
      detail::Positions found;
      REQUIRE(std::ranges::equal(edges, std::span(found.data(), kernels.find_word_edges(text, in_word, found))));
      REQUIRE(std::ranges::equal(ends, std::span(found.data(), kernels.find_line_ends(text, found))));
      REQUIRE(kernels.count_lines(text) == std::ssize(naive_lines(text)));
      const auto needle = text.substr(random.below(text.size() + 1), random.below(9)) + (round % 5 == 0 ? "b" : "");
      REQUIRE(kernels.find_text(text, needle) == text.find(needle));

      std::vector<std::uint64_t> words(random.below(3000));
      for (auto& word : words) word = random() >> (round % 64);
      auto sorted = words;
      std::ranges::sort(sorted);
      kernels.sort(words.data(), words.size());
      REQUIRE((words == sorted));
    }
  }
}

TEST_CASE("words and lines are found whole across the scanner's chunks") {
  test::Random random(3);
  for (int round = 0; round < 60; ++round) {
    const auto text = random_text(random, 4 * detail::scan_size) + std::string(round % 7 * 2000, 'x');
    std::vector<std::string> expected(1);
    for (const char c : text) is_space(c) ? void(expected.emplace_back()) : expected.back().push_back(c);
    std::erase(expected, "");
    std::vector<std::string> words;
    for_each_word(text, [&](std::string_view word) { words.emplace_back(word); });
    REQUIRE((words == expected));
    std::vector<std::string> lines;
    for_each_line(text, [&](std::string_view line) { lines.emplace_back(line); });
    REQUIRE((lines == naive_lines(text)));
  }
}

}  // namespace
}  // namespace heddle
