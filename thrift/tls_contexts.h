// OpenSSL's settings for clients and servers, and the sessions that make a second connection cheap.
#pragma once

#include <memory>
#include <string>

#include "thrift/openssl.h"
#include "thrift/transport.h"

namespace heddle::rpc {

using Context = std::shared_ptr<SSL_CTX>;

/// A caller that asks for this server name is sent the CA's certificate too.
inline constexpr const char* authority_request = "heddle-authority";

/// Trusts the CA in the file `authority`. With none it checks nothing, which is good only for fetching one.
Context client_context(const std::string& authority);

/// Makes `tls` check the endpoint's name, and resume this process's last session with it. `endpoint` must outlive it.
void aim(SSL* tls, const Endpoint& endpoint);

}  // namespace heddle::rpc
