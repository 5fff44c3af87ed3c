// Hashes, signatures and random bytes.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct SHA256state_st;

namespace heddle {

class Sha256 {
 public:
  Sha256();
  Sha256& add(std::string_view bytes);
  /// 32 bytes. Ends the hash.
  std::string digest();
  /// The digest as 64 hexadecimal digits: the name of a staged file.
  std::string hex();

 private:
  std::shared_ptr<SHA256state_st> state_;
};

bool is_sha256_hex(std::string_view text);
/// HMAC-SHA-256, 32 bytes.
std::string hmac(std::string_view key, std::string_view message);
/// Takes the same time wherever the two differ.
bool same_secret(std::string_view left, std::string_view right);
std::string random_bytes(std::size_t count);

}  // namespace heddle
