// Only what a key has signed passes under that key, and it passes as what was signed.
#include <algorithm>

#include "test/fuzz/fuzz.h"
#include "thrift/codec.h"
#include "thrift/identity.h"
#include "thrift/transport.h"

namespace heddle::fuzz {
namespace {

constexpr std::string_view key = "one key";
constexpr std::string_view other_key = "another key";

/// The input's first bytes choose one change to a text.
struct Change {
  explicit Change(std::string_view& input) : kind(take_byte(input)), at(take_byte(input)), byte(take_byte(input)) {}

  std::string to(std::string text) const {
    return text.replace(at % (text.size() + 1), kind % 2, kind / 2 % 2, static_cast<char>(byte));
  }

  unsigned kind;
  unsigned at;
  unsigned byte;
};

const Fuzzer tokens("tokens", [](std::string_view input) {
  const Change change(input);
  // The fuzzer may learn a signature by watching comparisons, but never one for another text.
  if (const auto read = rpc::read_token(key, input)) HEDDLE_CHECK(rpc::make_token(key, *read) == input);
  if (const auto id = rpc::stored_token_id(input)) HEDDLE_CHECK(input.starts_with("hdl_" + *id + "_"));

  const auto role = static_cast<rpc::Role>(take_byte(input) % (1 + static_cast<int>(rpc::Role::joiner)));
  const rpc::Identity identity{role, std::string(take_line(input)), std::string(input)};
  const auto token = rpc::make_token(key, identity);
  const auto read = rpc::read_token(key, token);
  // A colon in a name makes a token useless, and never somebody else's.
  HEDDLE_CHECK(read.has_value() == ((identity.subject + identity.user).find(':') == std::string::npos));
  if (read) HEDDLE_CHECK(read->role == role && read->subject == identity.subject && read->user == identity.user);
  HEDDLE_CHECK(!rpc::read_token(other_key, token) && !rpc::read_token("", rpc::make_token("", identity)));
  if (const auto changed = change.to(token); changed != token) HEDDLE_CHECK(!rpc::read_token(key, changed));
});

const Fuzzer grants("grants", [](std::string_view input) {
  const Change change(input);
  auto grant = accepted([&] { return rpc::decode<wire::Grant>(input); });
  if (!grant) return;
  rpc::sign_grant(key, *grant);
  HEDDLE_CHECK(rpc::grant_is_signed(key, *grant) && !rpc::grant_is_signed(other_key, *grant));
  const auto bytes = rpc::encode(*grant);
  if (const auto changed = accepted([&] { return rpc::decode<wire::Grant>(change.to(bytes)); })) {
    HEDDLE_CHECK(rpc::grant_is_signed(key, *changed) == (rpc::encode(*changed) == bytes));
  }
});

/// The address of a join or login line.
const Fuzzer addresses("addresses", [](std::string_view input) {
  const auto address = accepted([&] { return rpc::HostAndPort::parse(std::string(input), 7430); });
  if (!address) return;
  const auto again = rpc::HostAndPort::parse(address->str());
  HEDDLE_CHECK(again.host == address->host && again.port == address->port);
  HEDDLE_CHECK(!address->str().starts_with("unix:"));
  HEDDLE_CHECK(std::ranges::all_of(address->str(), [](char c) { return c > ' ' && c != '/'; }));
});

}  // namespace
}  // namespace heddle::fuzz
