// Who is calling, and the signed tokens and grants that prove it. docs/security.md says who holds which key.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "wire/types.h"

namespace heddle::rpc {

enum class Role : std::uint8_t { user, node, resourcemanager, master, container, joiner };

struct Identity {
  Role role = Role::user;
  /// The node's name, the id of the master's or container's container, or the id of a user's or joiner's token.
  std::string subject;
  /// For a user, and for the masters and containers of their applications. For a node, its enrolment.
  std::string user;
  /// Where its connection comes from. No token holds this.
  std::string peer;
};

/// What a connection presents in `hello`.
struct Credentials {
  std::optional<uid_t> uid;  ///< The kernel's word, on a Unix socket.
  std::string token;
  std::string peer;
};

std::string make_token(std::string_view key, const Identity& identity);
/// What a signed token says of itself, unchecked: good only for choosing the key.
std::optional<Identity> read_claim(std::string_view token);
/// Empty unless `key` signed the token.
std::optional<Identity> read_token(std::string_view key, std::string_view token);

/// The cluster's secret stays with the ResourceManager, and signs nodes' tokens. A node is given only its own key, and
/// those of the applications that run on it, so it can forge nothing for any other.
std::string node_key(std::string_view cluster_secret, std::string_view node, std::int64_t registration);
std::string application_key(std::string_view cluster_secret, std::string_view application);

void sign_grant(std::string_view key, wire::Grant& grant);
bool grant_is_signed(std::string_view key, const wire::Grant& grant);

/// A token that is stored by its hash: "hdl_<id>_<secret>".
std::string make_stored_token();
/// Its id, or nothing if it has another shape.
std::optional<std::string> stored_token_id(std::string_view token);

}  // namespace heddle::rpc
