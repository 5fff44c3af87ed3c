#include "thrift/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <cstring>
#include <initializer_list>
#include <memory>

#include "common/crypto.h"
#include "common/error.h"

namespace heddle::rpc {
namespace {

void require(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  throw Error(Code::io, "cannot make a certificate: {}", reason != nullptr ? reason : "OpenSSL gave no reason");
}

template <class Object, class Free>
auto own(Object* object, Free free) {
  require(object != nullptr);
  return std::unique_ptr<Object, Free>(object, free);
}

auto reading(const std::string& pem) {
  return own(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
}

template <class Write>
std::string to_pem(Write write) {
  const auto buffer = own(BIO_new(BIO_s_mem()), BIO_free);
  require(write(buffer.get()) == 1);
  char* data = nullptr;
  const auto size = BIO_get_mem_data(buffer.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

using Extension = std::pair<int, std::string>;

/// Self-signed if there is no issuer.
KeyPair make(const std::string& name, X509* issuer, EVP_PKEY* issuer_key, std::initializer_list<Extension> extensions) {
  constexpr long day = 24L * 3600;
  const auto key = own(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const auto owner = own(X509_new(), X509_free);
  X509* certificate = owner.get();
  if (issuer == nullptr) {
    issuer = certificate;
    issuer_key = key.get();
  }
  std::uint64_t serial = 0;
  std::memcpy(&serial, random_bytes(sizeof serial).data(), sizeof serial);
  require(X509_set_version(certificate, X509_VERSION_3) == 1 &&
          ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial >> 1) == 1 &&
          X509_gmtime_adj(X509_getm_notBefore(certificate), -day) != nullptr &&  // Other clocks may be behind.
          X509_gmtime_adj(X509_getm_notAfter(certificate), 3650 * day) != nullptr &&
          X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName, MBSTRING_UTF8,
                                     reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) == 1 &&
          X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1 &&
          X509_set_pubkey(certificate, key.get()) == 1);
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [nid, value] : extensions) {
    const auto extension = own(X509V3_EXT_conf_nid(nullptr, &context, nid, value.c_str()), X509_EXTENSION_free);
    require(X509_add_ext(certificate, extension.get(), -1) == 1);
  }
  require(X509_sign(certificate, issuer_key, EVP_sha256()) > 0);
  return {to_pem([&](BIO* to) { return PEM_write_bio_X509(to, certificate); }), to_pem([&](BIO* to) {
            return PEM_write_bio_PrivateKey(to, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

}  // namespace

KeyPair make_authority() {
  return make("Heddle cluster CA", nullptr, nullptr,
              {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
               {NID_key_usage, "critical,keyCertSign,cRLSign"},
               {NID_subject_key_identifier, "hash"}});
}

KeyPair issue_certificate(const KeyPair& authority, const std::string& name) {
  const auto issuer =
      own(PEM_read_bio_X509(reading(authority.certificate).get(), nullptr, nullptr, nullptr), X509_free);
  const auto key =
      own(PEM_read_bio_PrivateKey(reading(authority.private_key).get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  return make(name, issuer.get(), key.get(),
              {{NID_basic_constraints, "critical,CA:FALSE"},
               {NID_key_usage, "critical,digitalSignature"},
               {NID_ext_key_usage, "serverAuth"},
               {NID_authority_key_identifier, "keyid"},
               {NID_subject_alt_name, "DNS:" + name}});
}

}  // namespace heddle::rpc
