#include "thrift/identity.h"

#include <fmt/core.h>

#include <array>

#include "common/crypto.h"
#include "common/text.h"
#include "thrift/codec.h"

namespace heddle::rpc {
namespace {

constexpr std::array<std::string_view, 5> role_names = {"user", "node", "resourcemanager", "master", "container"};

// Each use of a key signs under its own label, so that one kind of signature can never pass for another.
std::string signature(std::string_view key, std::string_view label, std::string_view content) {
  return hmac(key, fmt::format("{}\n{}", label, content));
}

std::string grant_signature(std::string_view key, wire::Grant grant) {
  grant.signature.clear();
  return signature(key, "grant", encode(grant));
}

}  // namespace

// A token is "<role>:<subject>:<user>:<signature>". Neither an id nor a Unix account's name can hold a colon.
std::string make_token(std::string_view key, const Identity& identity) {
  const auto claim =
      fmt::format("{}:{}:{}", role_names.at(static_cast<std::size_t>(identity.role)), identity.subject, identity.user);
  return claim + ":" + to_hex(signature(key, "token", claim));
}

std::optional<Identity> read_token(std::string_view key, std::string_view token) {
  const auto fields = split(token, ':');
  if (key.empty() || fields.size() != 4) return std::nullopt;
  for (std::size_t role = 0; role < role_names.size(); ++role) {
    if (role_names.at(role) != fields[0]) continue;
    Identity identity{static_cast<Role>(role), std::string(fields[1]), std::string(fields[2])};
    if (same_secret(make_token(key, identity), token)) return identity;
  }
  return std::nullopt;
}

std::string container_key(std::string_view cluster_secret) { return signature(cluster_secret, "key", "containers"); }

void sign_grant(std::string_view key, wire::Grant& grant) { grant.signature = grant_signature(key, grant); }

bool grant_is_signed(std::string_view key, const wire::Grant& grant) {
  return !key.empty() && same_secret(grant_signature(key, grant), grant.signature);
}

}  // namespace heddle::rpc
