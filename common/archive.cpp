#include "common/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <memory>

#include "common/shared_library.h"
#include "common/units.h"

#define ARCHIVE(name) HEDDLE_FUNCTION(library, archive_##name)

namespace heddle {
namespace {

constexpr std::size_t block_size = 65536;

const SharedLibrary& library() {
  static const SharedLibrary loaded("libarchive.so.13");
  return loaded;
}

class Archive {
 public:
  explicit Archive(archive* handle) : handle_(handle, ARCHIVE(free)) {}
  archive* get() const { return handle_.get(); }

  /// Returns `status` unless it is a failure. Warnings are about owners, times and character sets.
  template <class Status>
  Status check(Status status, std::string_view entry = "") const {
    if (status >= ARCHIVE_WARN) return status;
    const char* reason = ARCHIVE(error_string)(get());
    const int number = ARCHIVE(errno)(get());
    if (number == ENOSPC || number == EDQUOT || number == EIO) throw system_error(number, entry);
    throw Error(Code::invalid, "{}{}{}", entry, entry.empty() ? "" : ": ",
                reason != nullptr ? reason : "it is damaged");
  }

 private:
  std::unique_ptr<archive, int (*)(archive*)> handle_;
};

/// Copies every entry that `prepare` accepts, and tells `on_bytes` before each write.
template <class Prepare, class OnBytes>
void copy_entries(const Archive& from, const Archive& to, Prepare prepare, OnBytes on_bytes) {
  const auto buffer = std::make_unique<std::array<char, block_size>>();
  archive_entry* entry = nullptr;
  while (from.check(ARCHIVE(read_next_header)(from.get(), &entry)) != ARCHIVE_EOF) {
    const char* path = ARCHIVE(entry_pathname)(entry);
    const std::string name = path != nullptr ? path : "";
    if (!prepare(entry, name)) continue;
    to.check(ARCHIVE(write_header)(to.get(), entry), name);
    const bool has_data = ARCHIVE(entry_size_is_set)(entry) == 0 || ARCHIVE(entry_size)(entry) > 0;
    while (has_data && ARCHIVE(entry_filetype)(entry) == AE_IFREG) {
      const auto count = ARCHIVE(read_data)(from.get(), buffer->data(), buffer->size());
      if (count == 0) break;
      // While bytes move, even a warning means that some were wrong or lost.
      from.check(count < 0 ? ARCHIVE_FATAL : ARCHIVE_OK, name);
      on_bytes(count);
      to.check(ARCHIVE(write_data)(to.get(), buffer->data(), count) < 0 ? ARCHIVE_FATAL : ARCHIVE_OK, name);
    }
    to.check(ARCHIVE(write_finish_entry)(to.get()), name);
  }
  to.check(ARCHIVE(write_close)(to.get()));
}

}  // namespace

void pack_folder(const std::string& folder, int fd) {
  const Archive disk(ARCHIVE(read_disk_new)());
  const Archive tar(ARCHIVE(write_new)());
  disk.check(ARCHIVE(read_disk_set_symlink_hybrid)(disk.get()));
  disk.check(ARCHIVE(read_disk_open)(disk.get(), folder.c_str()));
  tar.check(ARCHIVE(write_set_format_gnutar)(tar.get()));
  tar.check(ARCHIVE(write_open_fd)(tar.get(), fd));
  const std::unique_ptr<archive_entry_linkresolver, void (*)(archive_entry_linkresolver*)> links(
      ARCHIVE(entry_linkresolver_new)(), ARCHIVE(entry_linkresolver_free));
  ARCHIVE(entry_linkresolver_set_strategy)(links.get(), ARCHIVE_FORMAT_TAR_GNUTAR);
  const auto prepare = [&](archive_entry* entry, const std::string& path) {
    disk.check(ARCHIVE(read_disk_descend)(disk.get()), path);
    if (ARCHIVE(entry_filetype)(entry) == AE_IFSOCK) return false;
    ARCHIVE(entry_copy_pathname)(entry, ("." + path.substr(folder.size())).c_str());
    archive_entry* deferred = nullptr;  // Only cpio defers an entry.
    ARCHIVE(entry_linkify)(links.get(), &entry, &deferred);
    return true;
  };
  copy_entries(disk, tar, prepare, [](std::int64_t) {});
}

void unpack_here(int fd, std::int64_t most_room) {
  ::umask(022);                         // For the folders that have no entry of their own.
  std::setlocale(LC_CTYPE, "C.UTF-8");  // Zip files name their entries in UTF-8.
  const Archive packed(ARCHIVE(read_new)());
  const Archive disk(ARCHIVE(write_disk_new)());
  for (auto* support :
       {ARCHIVE(read_support_format_tar), ARCHIVE(read_support_format_zip), ARCHIVE(read_support_filter_gzip),
        ARCHIVE(read_support_filter_bzip2), ARCHIVE(read_support_filter_xz), ARCHIVE(read_support_filter_zstd)}) {
    packed.check(support(packed.get()));
  }
  packed.check(ARCHIVE(read_open_fd)(packed.get(), fd, block_size));
  disk.check(ARCHIVE(write_disk_set_options)(
      disk.get(), ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                      ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS));
  std::int64_t room = 0;
  const auto expect = [&](std::int64_t more) {
    if (more > most_room - room) throw Error(Code::limit, "it unpacks to more than {}", format_bytes(most_room));
  };
  const auto take = [&](std::int64_t more) {
    expect(more);
    room += more;
  };
  std::string previous;
  const auto prepare = [&](archive_entry* entry, const std::string& name) {
    const auto type = ARCHIVE(entry_filetype)(entry);
    if (type == AE_IFCHR || type == AE_IFBLK) throw Error(Code::invalid, "{}: a device cannot be shipped", name);
    // Each folder in its path that the last entry's lacked may have to be made.
    take(room_for(0, 1 + std::count(std::ranges::mismatch(name, previous).in1, name.end(), '/')));
    previous = name;
    expect(ARCHIVE(entry_size)(entry));
    ARCHIVE(entry_set_perm)(entry, ARCHIVE(entry_perm)(entry) & ACCESSPERMS);
    return true;
  };
  copy_entries(packed, disk, prepare, take);
}

}  // namespace heddle
