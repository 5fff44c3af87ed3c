#include "nodemanager/logs/folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"

namespace heddle::nm {

std::optional<LogFolder> LogFolder::open(const std::string& path, bool make) {
  return open_at(AT_FDCWD, path, path, make);
}

std::optional<LogFolder> LogFolder::subfolder(const std::string& name, bool make) const {
  return open_at(folder_.fd(), name, path_of(name), make);
}

std::optional<LogFolder> LogFolder::open_at(int parent, const std::string& name, std::string path, bool make) {
  if (make && ::mkdirat(parent, name.c_str(), 0700) != 0 && errno != EEXIST) throw_errno("cannot create {}", path);
  Fd fd(::openat(parent, name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!fd && errno == ENOENT && !make) return std::nullopt;
  if (!fd) throw_errno("cannot open {}", path);
  return LogFolder(File(std::move(fd), std::move(path)));
}

std::vector<std::string> LogFolder::names() const { return list_directory(pinned_path()); }

std::optional<std::int64_t> LogFolder::size_of(const std::string& name) const {
  struct stat status{};
  if (::fstatat(folder_.fd(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
    if (errno == ENOENT) return std::nullopt;
    throw_errno("cannot read {}", path_of(name));
  }
  if (!S_ISREG(status.st_mode)) throw Error(Code::denied, "{} is not a plain file", path_of(name));
  return status.st_size;
}

std::int64_t LogFolder::changed_at(const std::string& name) const {
  struct stat status{};
  ::fstatat(folder_.fd(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW);
  return status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1'000'000;
}

File LogFolder::read(const std::string& name) const {
  try {
    return open_plain_file(folder_, name);
  } catch (const Error& error) {
    if (error.code() != Code::not_found) throw;
    return {};
  }
}

File LogFolder::open_file(const std::string& name, int flags) const {
  auto path = path_of(name);
  Fd fd(::openat(folder_.fd(), name.c_str(), flags | O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  if (!fd) throw_errno("cannot create {}", path);
  return {std::move(fd), std::move(path)};
}

File LogFolder::create(const std::string& name) const { return open_file(name, O_EXCL); }

void LogFolder::append(const std::string& name, std::string_view bytes) const {
  const auto file = open_file(name, O_APPEND);
  struct stat status{};
  if (::fstat(file.fd(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1) {
    throw Error(Code::denied, "{} is not a plain file with one name", file.path());
  }
  file.write(bytes);
}

Fd LogFolder::open_fifo(const std::string& name, bool make) const {
  if (make && ::mkfifoat(folder_.fd(), name.c_str(), 0600) != 0) return {};
  Fd fd(::openat(folder_.fd(), name.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (!fd || ::fstat(fd.get(), &status) != 0 || !S_ISFIFO(status.st_mode)) return {};
  return fd;
}

void LogFolder::remove(const std::string& name) const {
  if (::unlinkat(folder_.fd(), name.c_str(), 0) != 0 && errno != ENOENT) remove_tree(pinned_path() + "/" + name);
}

}  // namespace heddle::nm
