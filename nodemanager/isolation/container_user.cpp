#include "nodemanager/isolation/container_user.h"

#include <unistd.h>

#include "common/error.h"

namespace heddle::nm {

UnixAccount account_for(const std::string& user, const UnixAccount& own, const Config::Security& security) {
  if (user != own.name && own.uid != 0) {
    throw Error(Code::invalid, "this node runs without root, so it runs the containers of '{}' only, not of '{}'.",
                own.name, user);
  }
  const auto account = user == own.name ? own : find_account(user);
  if (!account) throw Error(Code::invalid, "this host has no account named '{}'. Ask an admin to add it.", user);
  if (account->uid == 0 && !security.allow_root) {
    throw Error(Code::invalid,
                "root's containers are refused. Submit as an ordinary user, or set security.allow_root.");
  }
  if (account->uid == own.uid) return *account;
  constexpr uid_t nobody = 65534;
  if (account->uid == nobody || account->uid == static_cast<uid_t>(-1) || user == "nobody") {
    throw Error(Code::invalid, "'{}' is a system account, which runs no containers. Submit as an ordinary user.", user);
  }
  if (account->uid < security.min_uid) {
    throw Error(Code::invalid,
                "'{}' is a system account: its uid, {}, is below {}. Submit as an ordinary user, or lower "
                "security.min_uid.",
                user, account->uid, security.min_uid);
  }
  return *account;
}

Environment default_environment(const UnixAccount& user) {
  Environment defaults{{"PATH", "/usr/local/bin:/usr/bin:/bin"}, {"USER", user.name}, {"LOGNAME", user.name}};
  if (!user.home.empty()) defaults["HOME"] = user.home;
  const auto inherit = [&](const char* name) {
    if (auto value = environment_variable(name); !value.empty()) defaults[name] = std::move(value);
  };
  inherit("LANG");
  inherit("TZ");
  if (user.uid == ::geteuid()) inherit("PATH");
  return defaults;
}

}  // namespace heddle::nm
