#include "common/accounts.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "common/error.h"
#include "common/process.h"

namespace heddle {
namespace {

/// Calls one of the get…_r functions, with as large a buffer as it needs.
template <class Get, class Key, class Entry>
bool look_up(Get get, Key key, Entry& entry, std::string& buffer) {
  Entry* found = nullptr;
  while (get(key, &entry, buffer.data(), buffer.size(), &found) == ERANGE) buffer.resize(2 * buffer.size());
  return found != nullptr;
}

/// Raw calls change this thread alone; the C library's would change every thread.
bool set_thread_groups(const UnixAccount& account) {
  return ::syscall(SYS_setgroups, account.groups.size(), account.groups.data()) == 0 &&
         ::syscall(SYS_setresgid, -1, account.gid, -1) == 0;
}

bool set_thread_user(uid_t uid) { return ::syscall(SYS_setresuid, -1, uid, -1) == 0; }

UnixAccount thread_ids() {
  UnixAccount ids{"", ::geteuid(), ::getegid(), std::vector<gid_t>(::getgroups(0, nullptr))};
  ::getgroups(static_cast<int>(ids.groups.size()), ids.groups.data());
  return ids;
}

}  // namespace

std::optional<UnixAccount> find_account(const std::string& name) {
  std::string buffer(4096, '\0');
  passwd entry{};
  if (!look_up(::getpwnam_r, name.c_str(), entry, buffer)) return std::nullopt;
  int count = 32;
  UnixAccount account{name, entry.pw_uid, entry.pw_gid, std::vector<gid_t>(count), entry.pw_dir};
  while (::getgrouplist(name.c_str(), account.gid, account.groups.data(), &count) < 0) account.groups.resize(count);
  account.groups.resize(count);
  return account;
}

UnixAccount own_account() {
  auto account = thread_ids();
  account.name = user_name(account.uid);
  account.home = environment_variable("HOME");
  return account;
}

std::vector<std::string> groups_of(const std::string& user) {
  std::string buffer(4096, '\0');
  std::vector<std::string> names;
  for (const auto id : find_account(user).value_or(UnixAccount()).groups) {
    if (group entry{}; look_up(::getgrgid_r, id, entry, buffer)) names.emplace_back(entry.gr_name);
  }
  return names;
}

bool become(const UnixAccount& account) {
  // A service manager can arrange that capabilities survive a change of user.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  return set_thread_groups(account) && ::syscall(SYS_setresgid, account.gid, account.gid, account.gid) == 0 &&
         ::syscall(SYS_setresuid, account.uid, account.uid, account.uid) == 0 &&
         (account.uid == 0 || ::syscall(SYS_capset, &header, none.data()) == 0);
}

ActingAs::ActingAs(const UnixAccount& account) {
  if (account.uid == ::geteuid()) return;
  auto before = thread_ids();
  if (!set_thread_groups(account) || !set_thread_user(account.uid)) {
    const int number = errno;
    set_thread_groups(before);
    throw system_error(number, "cannot act as " + account.name);
  }
  before_ = std::move(before);
}

ActingAs::~ActingAs() {
  if (before_) HEDDLE_CHECK(set_thread_user(before_->uid) && set_thread_groups(*before_));
}

}  // namespace heddle
