#include "common/crypto.h"

// OpenSSL's newer interface would link all of libcrypto, and take a millisecond to load its providers.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/random.h>

#include "common/error.h"
#include "common/text.h"

namespace heddle {

Sha256::Sha256() : state_(std::make_shared<SHA256_CTX>()) { SHA256_Init(state_.get()); }

Sha256& Sha256::add(std::string_view bytes) {
  SHA256_Update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

std::string Sha256::digest() {
  std::string bytes(SHA256_DIGEST_LENGTH, '\0');
  SHA256_Final(reinterpret_cast<unsigned char*>(bytes.data()), state_.get());
  return bytes;
}

std::string Sha256::hex() { return to_hex(digest()); }

bool is_sha256_hex(std::string_view text) {
  return text.size() == std::size_t{2} * SHA256_DIGEST_LENGTH &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string hmac(std::string_view key, std::string_view message) {
  std::string block = key.size() > SHA256_CBLOCK ? Sha256().add(key).digest() : std::string(key);
  block.resize(SHA256_CBLOCK);
  const auto padded = [&](char pad) {
    auto bytes = block;
    for (char& byte : bytes) byte = static_cast<char>(byte ^ pad);
    return bytes;
  };
  return Sha256().add(padded(0x5c)).add(Sha256().add(padded(0x36)).add(message).digest()).digest();
}

bool same_secret(std::string_view left, std::string_view right) {
  return left.size() == right.size() && CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  if (::getentropy(bytes.data(), count) != 0) throw_errno("cannot get random bytes");
  return bytes;
}

}  // namespace heddle
