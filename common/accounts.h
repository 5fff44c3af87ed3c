// This host's Unix accounts. A look-up may ask a directory server, so keep it off a daemon's loop.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace heddle {

struct UnixAccount {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home;
};

std::optional<UnixAccount> find_account(const std::string& name);
/// This process's own, even if the host has no entry for it.
UnixAccount own_account();
/// The names of an account's groups; none if there is no such account.
std::vector<std::string> groups_of(const std::string& user);

/// Gives up every other right of this thread's, for good. Safe between vfork and exec. Returns false on failure.
bool become(const UnixAccount& account);

/// While it lives, this thread has the account's rights to files and no others. Does nothing for the process's own.
class ActingAs {
 public:
  explicit ActingAs(const UnixAccount& account);
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs();

 private:
  std::optional<UnixAccount> before_;
};

}  // namespace heddle
