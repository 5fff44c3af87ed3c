#include "common/groups.h"

#include <grp.h>
#include <pwd.h>

#include <cerrno>

namespace heddle {
namespace {

/// Calls one of the get…_r functions, with as large a buffer as it needs.
template <class Get, class Key, class Entry>
bool look_up(Get get, Key key, Entry& entry, std::string& buffer) {
  Entry* found = nullptr;
  while (get(key, &entry, buffer.data(), buffer.size(), &found) == ERANGE) buffer.resize(2 * buffer.size());
  return found != nullptr;
}

}  // namespace

std::vector<std::string> groups_of(const std::string& user) {
  std::string buffer(4096, '\0');
  passwd account{};
  if (!look_up(::getpwnam_r, user.c_str(), account, buffer)) return {};
  int count = 32;
  std::vector<gid_t> ids(count);
  while (::getgrouplist(user.c_str(), account.pw_gid, ids.data(), &count) < 0) ids.resize(count);
  ids.resize(count);
  std::vector<std::string> names;
  for (const auto id : ids) {
    if (group entry{}; look_up(::getgrgid_r, id, entry, buffer)) names.emplace_back(entry.gr_name);
  }
  return names;
}

}  // namespace heddle
