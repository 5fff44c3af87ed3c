#include "nodemanager/isolation/folders.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "common/crypto.h"
#include "common/log.h"
#include "common/text.h"
#include "nodemanager/isolation/user_folders.h"

namespace heddle::nm {
namespace {

constexpr std::array kinds = {"/cache", "/tmp", "/shuffle"};
constexpr const char* annex_link = "/shared";
constexpr std::array temporary_places = {"/var/tmp", "/tmp"};
constexpr std::string_view annex_prefix = "heddle-node-";
constexpr std::string_view discarded_prefix = "discarded-";

bool is_link(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode);
}

void link(const std::string& target, const std::string& path) {
  if (::symlink(target.c_str(), path.c_str()) != 0) throw_errno("cannot create {}", path);
}

dev_t device_of(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_dev : 0;
}

std::string random_name(const std::string& folder, std::string_view prefix) {
  return fmt::format("{}/{}{}", folder, prefix, to_hex(random_bytes(4)));
}

/// A folder outside the node's own. Its lock shows other nodes, and systemd-tmpfiles, that it is in use.
File make_annex(const std::string& directory) {
  std::string place;
  for (const char* candidate : temporary_places) {
    if (::access(candidate, W_OK) != 0 || shuts_users_out(candidate)) continue;
    const auto is_near = [&](const std::string& path) { return device_of(path) == device_of(directory); };
    if (place.empty() || (!is_near(place) && is_near(candidate))) place = candidate;
  }
  if (place.empty()) {
    throw Error(Code::denied, "users can enter neither {} nor /var/tmp. Choose a folder that they can reach.",
                directory);
  }
  auto path = fmt::format("{}/{}XXXXXX", place, annex_prefix);
  if (::mkdtemp(path.data()) == nullptr) throw_errno("cannot create a folder in {}", place);
  File annex(path, O_RDONLY | O_DIRECTORY);
  annex.try_lock();
  make_passage(path);
  return annex;
}

/// Those of nodes that were killed. An annex becomes a passage only once it is locked.
std::vector<File> abandoned_annexes() {
  std::vector<File> found;
  for (const char* place : temporary_places) {
    if (::access(place, R_OK) != 0) continue;
    for (const auto& name : list_directory(place)) {
      if (!name.starts_with(annex_prefix)) continue;
      const auto path = fmt::format("{}/{}", place, name);
      File annex(Fd(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)), path);
      struct stat status{};
      if (annex && ::fstat(annex.fd(), &status) == 0 && status.st_uid == 0 && (status.st_mode & S_IXOTH) != 0 &&
          annex.try_lock()) {
        found.push_back(std::move(annex));
      }
    }
  }
  return found;
}

void remove_or_warn(const std::string& path) {
  try {
    remove_as_owner(path);
  } catch (const Error& error) {
    log::warning("{}", error.what());
  }
}

class Keeper {
 public:
  explicit Keeper(std::string directory) : directory_(std::move(directory)) {
    const bool is_root = ::geteuid() == 0;
    if (is_root) make_passage(directory_);
    if (is_root && shuts_users_out(directory_)) {
      annex_ = make_annex(directory_);
      log::info("users cannot reach {}, so containers' files go to {}", directory_, annex_.path());
    }
    discard(directory_ + annex_link);
    if (annex_) link(annex_.path(), directory_ + annex_link);
    for (const std::string kind : kinds) {
      const auto path = directory_ + kind;
      if (kind != "/cache" || annex_ || is_link(path)) discard(path);
      make_passage(base() + kind);
      if (annex_) link(base() + kind, path);
    }
    std::vector<std::string> discarded;
    for (const auto& name : list_directory(directory_)) {
      if (name.starts_with(discarded_prefix)) discarded.push_back(fmt::format("{}/{}", directory_, name));
    }
    // A user may have left millions of files, and the node should not wait for that.
    sweeper_ =
        std::jthread([discarded = std::move(discarded), annexes = is_root ? abandoned_annexes() : std::vector<File>()] {
          for (const auto& path : discarded) remove_or_warn(path);
          for (const auto& annex : annexes) remove_or_warn(annex.path());
        });
  }

  ~Keeper() {
    if (!annex_) return;
    for (const char* kind : kinds) ::unlink((directory_ + kind).c_str());
    ::unlink((directory_ + annex_link).c_str());
    remove_or_warn(annex_.path());
  }

  const std::string& base() const { return annex_ ? annex_.path() : directory_; }

 private:
  void discard(const std::string& path) const {
    if (std::remove(path.c_str()) == 0 || errno == ENOENT) return;
    if (::rename(path.c_str(), random_name(directory_, discarded_prefix).c_str()) != 0) {
      throw_errno("cannot clear {}", path);
    }
  }

  std::string directory_;
  File annex_;
  std::jthread sweeper_;
};

}  // namespace

Folders Folders::make(const std::string& directory, bool is_new) {
  // Some file systems take half a millisecond to remove a folder, and an embedded job takes ten in all.
  if (is_new) return {directory + "/cache-", directory + "/tmp-", directory + "/shuffle-", directory};
  const auto keeper = std::make_shared<Keeper>(directory);
  const auto& base = keeper->base();
  return {base + "/cache/", base + "/tmp/", base + "/shuffle/", base, keeper};
}

}  // namespace heddle::nm
