// The memory that a family of processes holds, by the kernel's figures for each.
#pragma once

#include <cstdint>
#include <vector>

#include "common/process_tree.h"

namespace heddle {

struct TreeMemory {
  /// Private, shared and swapped pages, but no file's: the kernel can drop those.
  std::int64_t held = 0;
  /// The most that one process has mapped of files.
  std::int64_t mapped_files = 0;

  /// Counts a page that several of them share once. That is slow, so it is not done if the plain sum is within
  /// `enough`.
  static TreeMemory of(const std::vector<ProcessStatus>& processes, std::int64_t enough);
};

}  // namespace heddle
