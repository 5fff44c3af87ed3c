#include "thrift/identity.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/crypto.h"
#include "common/text.h"
#include "thrift/codec.h"

namespace heddle::rpc {
namespace {

constexpr std::array<std::string_view, 6> role_names = {"user",   "node",      "resourcemanager",
                                                        "master", "container", "joiner"};
constexpr std::size_t id_bytes = 5;
constexpr std::size_t secret_bytes = 16;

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

std::optional<Identity> read_claim(std::string_view token) {
  const auto fields = split(token, ':');
  if (fields.size() != 4) return std::nullopt;
  const auto* role = std::ranges::find(role_names, fields[0]);
  if (role == role_names.end()) return std::nullopt;
  return Identity{static_cast<Role>(role - role_names.begin()), std::string(fields[1]), std::string(fields[2])};
}

std::optional<Identity> read_token(std::string_view key, std::string_view token) {
  auto identity = read_claim(token);
  return identity && !key.empty() && same_secret(make_token(key, *identity), token) ? identity : std::nullopt;
}

std::string node_key(std::string_view cluster_secret, std::string_view node, std::int64_t registration) {
  return signature(cluster_secret, "node key", fmt::format("{} {}", registration, node));
}

std::string application_key(std::string_view cluster_secret, std::string_view application) {
  return signature(cluster_secret, "application key", application);
}

std::string make_stored_token() {
  return fmt::format("hdl_{}_{}", to_hex(random_bytes(id_bytes)), to_hex(random_bytes(secret_bytes)));
}

std::optional<std::string> stored_token_id(std::string_view token) {
  const auto fields = split(token, '_');
  const bool fits = fields.size() == 3 && fields[0] == "hdl" && fields[1].size() == 2 * id_bytes &&
                    fields[2].size() == 2 * secret_bytes;
  return fits ? std::optional(std::string(fields[1])) : std::nullopt;
}

void sign_grant(std::string_view key, wire::Grant& grant) { grant.signature = grant_signature(key, grant); }

bool grant_is_signed(std::string_view key, const wire::Grant& grant) {
  return !key.empty() && same_secret(grant_signature(key, grant), grant.signature);
}

}  // namespace heddle::rpc
