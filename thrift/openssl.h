// The system's OpenSSL, loaded on first use. Linking it would add a third to the start of every container, and most
// never leave their node.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>

#include "common/shared_library.h"

#define OPENSSL(name) HEDDLE_FUNCTION(::heddle::rpc::openssl, name)

namespace heddle::rpc {

inline const SharedLibrary& openssl() {
  static const SharedLibrary loaded("libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION));
  return loaded;
}

/// Takes this thread's oldest error, and drops the rest.
inline std::string openssl_reason() {
  const char* reason = OPENSSL(ERR_reason_error_string)(OPENSSL(ERR_get_error)());
  OPENSSL(ERR_clear_error)();
  return reason != nullptr ? reason : "OpenSSL gave no reason";
}

inline void require(bool succeeded) {
  if (!succeeded) throw Error(Code::invalid, "cannot use the cluster's certificates: {}", openssl_reason());
}

template <class Object, class Free>
auto own(Object* object, Free free) {
  require(object != nullptr);
  return std::unique_ptr<Object, Free>(object, free);
}

inline auto open_pem(const std::string& pem) {
  return own(OPENSSL(BIO_new_mem_buf)(pem.data(), static_cast<int>(pem.size())), OPENSSL(BIO_free));
}

inline auto read_certificate(const std::string& pem) {
  return own(OPENSSL(PEM_read_bio_X509)(open_pem(pem).get(), nullptr, nullptr, nullptr), OPENSSL(X509_free));
}

inline auto read_private_key(const std::string& pem) {
  return own(OPENSSL(PEM_read_bio_PrivateKey)(open_pem(pem).get(), nullptr, nullptr, nullptr), OPENSSL(EVP_PKEY_free));
}

template <class Write>
std::string to_pem(Write write) {
  const auto buffer = own(OPENSSL(BIO_new)(OPENSSL(BIO_s_mem)()), OPENSSL(BIO_free));
  require(write(buffer.get()) == 1);
  char* data = nullptr;
  const auto size = OPENSSL(BIO_ctrl)(buffer.get(), BIO_CTRL_INFO, 0, static_cast<void*>(&data));
  return {data, static_cast<std::size_t>(size)};
}

inline std::string pem_of(X509* certificate) {
  return to_pem([&](BIO* to) { return OPENSSL(PEM_write_bio_X509)(to, certificate); });
}

}  // namespace heddle::rpc
