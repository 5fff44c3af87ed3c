// Tells whether a file or a whole folder has changed, from what the file system says of it. No file is read.
#pragma once

#include <cstdint>
#include <string>

#include "common/clock.h"

namespace heddle {

struct Survey {
  /// 32 hexadecimal digits, over each entry's path, inode, mode, size and times.
  std::string fingerprint;
  std::int64_t bytes = 0;  ///< In its plain files.
  std::int64_t entries = 0;
  /// The latest change of any entry, since 1970, by the file system's clock.
  std::chrono::nanoseconds changed{};
};

enum class Watch : std::uint8_t {
  everything,
  /// Overlooks what plain use does: a new hard link to a lone file, and Python's `__pycache__` folders, whose files
  /// Python checks against their sources. It also overlooks the device's number, which a restart may change.
  content,
};

/// Follows `path` itself if it is a link, and no link beneath it. A large folder is shared among several threads.
Survey survey(const std::string& path, Watch watch);

}  // namespace heddle
