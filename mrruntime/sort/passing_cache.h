// Moves a shuffle that is too large for the page cache through a small part of it. Left alone, it would push out the
// input that is still to be read, and be pushed out itself before its reducer came.
#pragma once

#include <cstdint>
#include <memory>

#include "mrruntime/sort/run.h"

namespace heddle::mr {

/// Whether this much map output on one node is such a shuffle.
bool outgrows_cache(std::int64_t bytes);

/// Sends what has been appended to a file on to the disk, and then drops it from the cache.
class WriteBehind {
 public:
  void appended(const File& file, std::int64_t end);

 private:
  std::int64_t started_ = 0;
  std::int64_t dropped_ = 0;
};

/// For a run that is read once, in order, beside `runs` others: fetches ahead of the reader, and drops behind it.
ReadAt reading_once(std::shared_ptr<const File> file, const Extent& extent, std::size_t runs);

}  // namespace heddle::mr
