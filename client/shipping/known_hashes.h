// Remembers the hashes of shipped files and folders, so that one that has not changed is not read again.
#pragma once

#include <optional>
#include <string>

#include "common/survey.h"

namespace heddle::client {

/// `$XDG_CACHE_HOME/heddle`, or nothing if there is no home.
std::optional<std::string> cache_directory();

struct Digest {
  std::string hash;
  std::int64_t size = 0;
};

// These two fail silently, which costs only time.
std::optional<Digest> recall_digest(const Survey& source);
void remember_digest(const Survey& source, const Digest& digest);

/// An edit within the same tick of the file system's clock as the last change leaves the times as they are. This says
/// whether that tick is surely over, and for a large source waits a moment to make it so. Ask before reading.
bool is_settled(const Survey& source);

}  // namespace heddle::client
