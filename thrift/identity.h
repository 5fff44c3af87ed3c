// Who is calling, and the signed tokens and grants that prove it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "wire/types.h"

namespace heddle::rpc {

enum class Role : std::uint8_t { user, node, resourcemanager, master, container };

struct Identity {
  Role role = Role::user;
  /// The node's name, or the id of the master's or container's container.
  std::string subject;
  /// For a user, and for the masters and containers of their applications.
  std::string user;
};

/// What a connection presents in `hello`.
struct Credentials {
  std::optional<uid_t> uid;  ///< The kernel's word, on a Unix socket.
  std::string token;
};

std::string make_token(std::string_view key, const Identity& identity);
/// Empty unless `key` signed the token.
std::optional<Identity> read_token(std::string_view key, std::string_view token);

/// The cluster's secret stays with the ResourceManager and signs nodes' tokens. This key, which nodes get too,
/// signs grants and all other tokens.
std::string container_key(std::string_view cluster_secret);

void sign_grant(std::string_view key, wire::Grant& grant);
bool grant_is_signed(std::string_view key, const wire::Grant& grant);

}  // namespace heddle::rpc
