// All the calls here are hints. If one fails, the same bytes are still written and read.
#include "mrruntime/sort/passing_cache.h"

#include "common/machine.h"
#include "common/units.h"

namespace heddle::mr {

bool outgrows_cache(std::int64_t bytes) {
  if (bytes < 256 * mib) return false;
  static const auto memory = machine_resources().memory;
  return bytes > memory / 3;
}

void WriteBehind::appended(const File& file, std::int64_t end) {
  constexpr std::int64_t step = 4 * mib;
  /// So far behind that the disk has most likely finished with it.
  constexpr std::int64_t lag = 128 * mib;
  for (; started_ + step <= end; started_ += step) ::sync_file_range(file.fd(), started_, step, SYNC_FILE_RANGE_WRITE);
  for (; dropped_ + step + lag <= end; dropped_ += step) {
    ::sync_file_range(file.fd(), dropped_, step, SYNC_FILE_RANGE_WAIT_BEFORE);
    ::posix_fadvise(file.fd(), dropped_, step, POSIX_FADV_DONTNEED);
  }
}

ReadAt reading_once(std::shared_ptr<const File> file, const Extent& extent, std::size_t runs) {
  const auto step =
      std::clamp<std::int64_t>(128 * mib / static_cast<std::int64_t>(runs + 1) / (64 * kib), 2, 32) * 64 * kib;
  ::posix_fadvise(file->fd(), 0, 0, POSIX_FADV_RANDOM);  // The kernel's own guess would come on top of ours.
  return [file = std::move(file), step, end = extent.offset + extent.length, fetched = extent.offset,
          dropped = extent.offset](std::int64_t offset, char* into, std::size_t size) mutable {
    // Steps are counted from the file's start, so runs that advance together do not all fetch at once.
    while (fetched < std::min(end, offset + step)) {
      const auto next = std::min(end, (fetched / step + 1) * step);
      ::posix_fadvise(file->fd(), fetched, next - fetched, POSIX_FADV_WILLNEED);
      fetched = next;
    }
    const auto count = file->read_at(offset, into, size);
    const auto read = offset + static_cast<std::int64_t>(count);
    if (const auto done = read == end ? end : read / step * step; done > dropped) {
      ::posix_fadvise(file->fd(), dropped, done - dropped, POSIX_FADV_DONTNEED);
      dropped = done;
    }
    return count;
  };
}

}  // namespace heddle::mr
