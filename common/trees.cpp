#include "common/trees.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <optional>

#include "common/error.h"
#include "common/files.h"

namespace heddle {
namespace {

/// A process that is still ending may add an entry while we empty its folder.
constexpr int rounds = 8;

/// Holds one descriptor and no path, so that neither limits the depth: it climbs back by "..".
class Emptier {
 public:
  explicit Emptier(const std::string& path) : path_(path) { enter(path, 0); }

  void run() {
    while (!levels_.empty()) {
      if (!remove_some()) leave();
    }
    if (error_) throw Error(*error_);
  }

 private:
  struct Level {
    std::string name;
    dev_t device;
    ino_t inode;
    int round;
    off64_t position = 0;
  };

  int here() const { return folder_ ? folder_.get() : AT_FDCWD; }

  void note_failure(const std::string& name) {
    const int number = errno;
    if (number == ENOENT || error_) return;
    const auto where = levels_.empty() ? path_ : fmt::format("{}{}/{}", path_, levels_.size() > 1 ? "/…" : "", name);
    error_ = system_error(number, "cannot remove " + where);
  }

  bool enter(const std::string& name, int round) {
    struct stat status{};
    if (::fstatat(here(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode) &&
        (status.st_mode & S_IRWXU) != S_IRWXU) {
      ::fchmodat(here(), name.c_str(), S_IRWXU, AT_SYMLINK_NOFOLLOW);
    }
    Fd inner(::openat(here(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    // The way back leads through it.
    if (!inner || ::fstatat(inner.get(), ".", &status, 0) != 0) {
      note_failure(name);
      return false;
    }
    levels_.push_back({name, status.st_dev, status.st_ino, round});
    folder_ = std::move(inner);
    return true;
  }

  void leave() {
    const auto left = std::move(levels_.back());
    levels_.pop_back();
    if (levels_.empty()) return;
    folder_.reset(::openat(here(), "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    struct stat status{};
    if (!folder_ || ::fstat(here(), &status) != 0) throw_errno("cannot remove {}", path_);
    if (status.st_dev != levels_.back().device || status.st_ino != levels_.back().inode) {
      throw Error(Code::io, "cannot remove {}: a folder in it was moved meanwhile", path_);
    }
    ::lseek64(here(), levels_.back().position, SEEK_SET);
    remove_or_enter(left.name, error_ ? rounds : left.round + 1);
  }

  /// Returns whether it has entered.
  bool remove_or_enter(const std::string& name, int round) {
    if (::unlinkat(here(), name.c_str(), AT_REMOVEDIR) == 0) return false;
    if ((errno == ENOTEMPTY || errno == EEXIST) && round < rounds) return enter(name, round);
    note_failure(name);
    return false;
  }

  /// Returns false at the end of the current folder.
  bool remove_some() {
    alignas(dirent64) std::array<char, 4096> entries;
    const auto size = ::getdents64(here(), entries.data(), entries.size());
    if (size < 0) note_failure(".");
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + offset);
      offset += entry->d_reclen;
      levels_.back().position = entry->d_off;
      const std::string name = entry->d_name;
      if (!is_plain_name(name) || ::unlinkat(here(), name.c_str(), 0) == 0) continue;
      if (errno != EISDIR) {
        note_failure(name);
      } else if (remove_or_enter(name, 0)) {
        break;
      }
    }
    return size > 0;
  }

  const std::string& path_;
  Fd folder_;
  std::vector<Level> levels_;
  std::optional<Error> error_;
};

}  // namespace

void empty_folder(const std::string& path) { Emptier(path).run(); }

void remove_folder(const std::string& path, const std::function<void()>& empty) {
  for (int round = 0; ::rmdir(path.c_str()) != 0 && errno != ENOENT; ++round) {
    if ((errno != ENOTEMPTY && errno != EEXIST) || round == rounds) throw_errno("cannot remove {}", path);
    empty();
  }
}

}  // namespace heddle
