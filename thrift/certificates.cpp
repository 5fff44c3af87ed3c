#include "thrift/certificates.h"

#include <openssl/x509v3.h>

#include <cstring>
#include <initializer_list>

#include "common/crypto.h"
#include "thrift/openssl.h"

namespace heddle::rpc {
namespace {

template <class Write>
std::string to_pem(Write write) {
  const auto buffer = own(OPENSSL(BIO_new)(OPENSSL(BIO_s_mem)()), OPENSSL(BIO_free));
  require(write(buffer.get()) == 1);
  char* data = nullptr;
  const auto size = OPENSSL(BIO_ctrl)(buffer.get(), BIO_CTRL_INFO, 0, static_cast<void*>(&data));
  return {data, static_cast<std::size_t>(size)};
}

using Extension = std::pair<int, std::string>;

/// Self-signed if there is no issuer.
KeyPair make(const std::string& name, X509* issuer, EVP_PKEY* issuer_key, std::initializer_list<Extension> extensions) {
  constexpr long day = 24L * 3600;
  const auto key = own(OPENSSL(EVP_PKEY_Q_keygen)(nullptr, nullptr, "EC", "P-256"), OPENSSL(EVP_PKEY_free));
  const auto owner = own(OPENSSL(X509_new)(), OPENSSL(X509_free));
  X509* certificate = owner.get();
  if (issuer == nullptr) {
    issuer = certificate;
    issuer_key = key.get();
  }
  std::uint64_t serial = 0;
  std::memcpy(&serial, random_bytes(sizeof serial).data(), sizeof serial);
  require(OPENSSL(X509_set_version)(certificate, X509_VERSION_3) == 1 &&
          OPENSSL(ASN1_INTEGER_set_uint64)(OPENSSL(X509_get_serialNumber)(certificate), serial >> 1) == 1 &&
          OPENSSL(X509_gmtime_adj)(OPENSSL(X509_getm_notBefore)(certificate), -day) !=
              nullptr &&  // Other clocks may be behind.
          OPENSSL(X509_gmtime_adj)(OPENSSL(X509_getm_notAfter)(certificate), 3650 * day) != nullptr &&
          OPENSSL(X509_NAME_add_entry_by_NID)(OPENSSL(X509_get_subject_name)(certificate), NID_commonName,
                                              MBSTRING_UTF8, reinterpret_cast<const unsigned char*>(name.c_str()), -1,
                                              -1, 0) == 1 &&
          OPENSSL(X509_set_issuer_name)(certificate, OPENSSL(X509_get_subject_name)(issuer)) == 1 &&
          OPENSSL(X509_set_pubkey)(certificate, key.get()) == 1);
  X509V3_CTX context{};
  OPENSSL(X509V3_set_ctx)(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [nid, value] : extensions) {
    const auto extension =
        own(OPENSSL(X509V3_EXT_conf_nid)(nullptr, &context, nid, value.c_str()), OPENSSL(X509_EXTENSION_free));
    require(OPENSSL(X509_add_ext)(certificate, extension.get(), -1) == 1);
  }
  require(OPENSSL(X509_sign)(certificate, issuer_key, OPENSSL(EVP_sha256)()) > 0);
  return {to_pem([&](BIO* to) { return OPENSSL(PEM_write_bio_X509)(to, certificate); }), to_pem([&](BIO* to) {
            return OPENSSL(PEM_write_bio_PrivateKey)(to, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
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
  const auto issuer = read_certificate(authority.certificate);
  const auto key = read_private_key(authority.private_key);
  return make(name, issuer.get(), key.get(),
              {{NID_basic_constraints, "critical,CA:FALSE"},
               {NID_key_usage, "critical,digitalSignature"},
               {NID_ext_key_usage, "serverAuth"},
               {NID_authority_key_identifier, "keyid"},
               {NID_subject_alt_name, "DNS:" + name}});
}

}  // namespace heddle::rpc
