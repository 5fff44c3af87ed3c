#pragma once

#include <string>
#include <vector>

namespace heddle {

/// The list that exec takes. It points into `words`.
inline std::vector<char*> c_strings(const std::vector<std::string>& words) {
  std::vector<char*> list;
  list.reserve(words.size() + 1);
  for (const auto& word : words) list.push_back(const_cast<char*>(word.c_str()));
  list.push_back(nullptr);
  return list;
}

}  // namespace heddle
