#include "common/storage/local_writer.h"

#include <sys/stat.h>

#include <array>

#include "common/error.h"
#include "common/units.h"

namespace heddle::storage {
namespace {

/// A small file stays in the cache whatever it is for.
constexpr std::int64_t always_cached = 16 * mib;
constexpr std::int64_t flush_interval = 2 * mib;
constexpr std::size_t buffer_size = 4 * mib;
constexpr std::size_t alignment = 4 * kib;

/// Only local disks say that they can; network file systems keep their own write-behind.
bool takes_direct_writes(const File& file) {
  struct statx status{};
  return ::statx(file.fd(), "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 &&
         (status.stx_mask & STATX_DIOALIGN) != 0 && status.stx_dio_mem_align - 1 < alignment &&
         status.stx_dio_offset_align - 1 < alignment;
}

}  // namespace

struct LocalWriter::Buffers {
  alignas(alignment) std::array<std::array<char, buffer_size>, 2> pair;
};

LocalWriter::LocalWriter(const std::string& path, Reading reading)
    : file_(path, O_WRONLY | O_CREAT | O_EXCL, 0666), may_bypass_cache_(reading == Reading::later) {}

void LocalWriter::write(std::string_view bytes) {
  if (may_bypass_cache_ && written_ + std::ssize(bytes) > always_cached) {
    may_bypass_cache_ = false;
    const auto cached = bytes.substr(0, always_cached - written_);
    write_through_cache(cached);
    bytes.remove_prefix(cached.size());
    if (takes_direct_writes(file_) && set_direct(true)) buffers_ = std::make_unique_for_overwrite<Buffers>();
  }
  if (!buffers_) return write_through_cache(bytes);
  while (!bytes.empty()) {
    const auto count = bytes.copy(filling() + filled_, buffer_size - filled_);
    bytes.remove_prefix(count);
    if ((filled_ += count) < buffer_size) return;
    wait_for_disk();
    in_flight_ = std::async(std::launch::async, [this, full = filling()] { file_.write({full, buffer_size}); });
    filled_ = 0;
    ++turn_;
  }
}

void LocalWriter::close() {
  if (buffers_) {
    wait_for_disk();
    if (!set_direct(false)) throw_errno("cannot write {}", file_.path());
    file_.write({filling(), filled_});
  }
  if (written_ > 0) file_.sync();
  file_.close();
}

void LocalWriter::write_through_cache(std::string_view bytes) {
  file_.write(bytes);
  written_ += std::ssize(bytes);
  if (written_ - flushed_ < flush_interval) return;
  ::sync_file_range(file_.fd(), flushed_, written_ - flushed_, SYNC_FILE_RANGE_WRITE);
  flushed_ = written_;
}

bool LocalWriter::set_direct(bool direct) { return ::fcntl(file_.fd(), F_SETFL, direct ? O_DIRECT : 0) == 0; }

char* LocalWriter::filling() const { return buffers_->pair.at(turn_ % 2).data(); }

void LocalWriter::wait_for_disk() {
  if (in_flight_.valid()) in_flight_.get();
}

}  // namespace heddle::storage
