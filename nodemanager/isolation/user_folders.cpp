#include "nodemanager/isolation/user_folders.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/trees.h"

namespace heddle::nm {
namespace {

constexpr mode_t passage_mode = 0711;
/// Root's own containers can make passages too, at any depth.
constexpr int deepest_passage = 4;

UnixAccount owner_in(const struct stat& status) {
  return {fmt::format("user {}", status.st_uid), status.st_uid, status.st_gid};
}

void remove_at_depth(const std::string& path, int depth) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return remove_tree(path);
  if (status.st_uid != ::geteuid()) {
    return remove_folder(path, [&] {
      const ActingAs owner(owner_in(status));
      empty_folder(path);
    });
  }
  if ((status.st_mode & ALLPERMS) != passage_mode || depth == deepest_passage) return remove_tree(path);
  remove_folder(path, [&] {
    std::optional<Error> failure;
    for (const auto& name : list_directory(path)) {
      try {
        remove_at_depth(fmt::format("{}/{}", path, name), depth + 1);
      } catch (const Error& error) {
        failure = error;
      }
    }
    if (failure) throw Error(*failure);
  });
}

}  // namespace

bool make_folder_for(const UnixAccount& user, const std::string& path) {
  const bool is_new = make_directory(path);
  if (!is_new && owner_of(File(path, O_PATH | O_DIRECTORY | O_NOFOLLOW)).uid != user.uid) {
    throw Error(Code::io, "{} is another user's", path);
  }
  if (is_new && user.uid != ::geteuid() && ::lchown(path.c_str(), user.uid, user.gid) != 0) {
    const int number = errno;
    ::rmdir(path.c_str());
    throw system_error(number, fmt::format("cannot give {} to {}", path, user.name));
  }
  return is_new;
}

void make_passage(const std::string& path) {
  make_directory(path);
  if (::chmod(path.c_str(), passage_mode) != 0) throw_errno("cannot let users enter {}", path);
}

bool shuts_users_out(const std::string& folder) {
  constexpr uid_t nobody = 65534;
  try {
    const ActingAs anyone({"nobody", nobody, nobody});
    return !Fd(::open((folder + "/.").c_str(), O_PATH | O_CLOEXEC));
  } catch (const Error&) {
    return false;  // This is the root of a namespace that has no other user.
  }
}

void remove_as_owner(const std::string& path) { remove_at_depth(path, 0); }

UnixAccount owner_of(const File& file) {
  struct stat status{};
  if (::fstat(file.fd(), &status) != 0) throw_errno("cannot read {}", file.path());
  return owner_in(status);
}

}  // namespace heddle::nm
