#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/ssl/impl/src.hpp>
#include <map>
#include <mutex>

#include "common/text.h"
#include "thrift/acceptor.h"

namespace heddle::rpc {
namespace {

using Tcp = asio::ip::tcp;
using Socket = Acceptor<Tcp>::Socket;
using Resolver = asio::ip::basic_resolver<Tcp, Executor>;
using Context = std::shared_ptr<asio::ssl::context>;

/// TLS 1.3 only. AES-128 first, because the shuffle's speed is the cipher's.
template <class Configure>
Context make_context(asio::ssl::context::method method, Configure configure) {
  try {
    auto context = std::make_shared<asio::ssl::context>(method);
    SSL_CTX_set_ciphersuites(context->native_handle(),
                             "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    SSL_CTX_set_num_tickets(context->native_handle(), 0);
    configure(*context);
    return context;
  } catch (const boost::system::system_error& error) {
    throw Error(Code::invalid, "cannot load the cluster's certificates: {}", error.what());
  }
}

/// A context takes milliseconds to make, so each process makes one for each authority.
Context client_context(const std::string& authority) {
  static std::mutex mutex;
  static std::map<std::string, Context> contexts;
  const std::lock_guard lock(mutex);
  auto& context = contexts[authority];
  if (!context) {
    context = make_context(asio::ssl::context::tlsv13_client, [&](asio::ssl::context& fresh) {
      const auto pem = read_file(authority);
      fresh.add_certificate_authority(asio::buffer(pem));
      fresh.set_verify_mode(asio::ssl::verify_peer);
    });
  }
  return context;
}

std::pair<std::string, std::uint16_t> split_address(const std::string& address) {
  const auto colon = address.rfind(':');
  const auto port = to_number<std::uint16_t>(std::string_view(address).substr(colon + 1));
  if (colon == std::string::npos || !port) throw Error(Code::invalid, "'{}' is not an address like host:port", address);
  const bool bracketed = address.starts_with('[');
  return {bracketed ? address.substr(1, colon - 2) : address.substr(0, colon), *port};
}

class TlsStream final : public Stream, public std::enable_shared_from_this<TlsStream> {
 public:
  TlsStream(Socket socket, Context context) : context_(std::move(context)), stream_(std::move(socket), *context_) {}

  void connect(const Endpoint& endpoint, const Connected& done) {
    SSL_set1_host(stream_.native_handle(), endpoint.name.c_str());
    const auto [host, port] = split_address(endpoint.address);
    const auto fail = [address = endpoint.address, done](error_code error) {
      done(nullptr, Error(Code::unavailable, "cannot connect to {}: {}", address, error.message()));
    };
    const auto shake_hands = [self = shared_from_this(), endpoint, done, fail](error_code error, const Tcp::endpoint&) {
      if (error) return fail(error);
      self->handshake(asio::ssl::stream_base::client, [=](error_code refusal) {
        const long verdict = SSL_get_verify_result(self->stream_.native_handle());
        if (!refusal) return done(self, {});
        if (verdict == X509_V_OK) return fail(refusal);
        done(nullptr, Error(Code::unauthenticated, "{} is not this cluster's {}: {}", endpoint.address, endpoint.name,
                            X509_verify_cert_error_string(verdict)));
      });
    };
    const auto dial = [self = shared_from_this(), fail, shake_hands](error_code error,
                                                                     const Resolver::results_type& found) {
      if (error) return fail(error);
      asio::async_connect(self->stream_.next_layer(), found, shake_hands);
    };
    // Looking up a name starts a thread, which a numeric address does not need.
    error_code not_numeric;
    const auto numeric = asio::ip::make_address(host, not_numeric);
    if (!not_numeric) return dial({}, Resolver::results_type::create({numeric, port}, host, ""));
    const auto resolver = std::make_shared<Resolver>(stream_.get_executor());
    resolver->async_resolve(host, std::to_string(port),
                            [resolver, dial](error_code error, const auto& found) { dial(error, found); });
  }

  void read_some(std::span<char> into, Done done) override {
    if (established_) return stream_.async_read_some(asio::buffer(into.data(), into.size()), counted(done));
    handshake(asio::ssl::stream_base::server, [self = shared_from_this(), into, done](error_code error) {
      error ? done(0) : self->read_some(into, done);
    });
  }

  void write_some(std::string_view bytes, int descriptor, Done done) override {
    HEDDLE_CHECK(descriptor < 0);
    stream_.async_write_some(asio::buffer(bytes), counted(done));
  }

  /// Frames carry their length, so a cut stream is noticed without TLS's own goodbye.
  void close() override {
    error_code ignored;
    std::ignore = stream_.next_layer().close(ignored);
  }

 private:
  std::function<void(error_code, std::size_t)> counted(Done& done) {
    return [self = shared_from_this(), done = std::move(done)](error_code error, std::size_t count) {
      done(error ? 0 : count);
    };
  }

  void handshake(asio::ssl::stream_base::handshake_type side, std::function<void(error_code)> done) {
    error_code ignored;
    std::ignore = stream_.next_layer().set_option(Tcp::no_delay(true), ignored);
    std::ignore = stream_.next_layer().set_option(asio::socket_base::keep_alive(true), ignored);
    established_ = true;
    stream_.async_handshake(side, std::move(done));
  }

  Context context_;
  asio::ssl::stream<Socket> stream_;
  bool established_ = false;
};

}  // namespace

void connect_tls(EventLoop& loop, const Endpoint& endpoint, Connected done) {
  std::make_shared<TlsStream>(Socket(loop.context()), client_context(endpoint.authority))->connect(endpoint, done);
}

std::unique_ptr<Listener> Listener::on_tcp(EventLoop& loop, const std::string& address, const KeyPair& keys,
                                           Accept accept) {
  const auto context = make_context(asio::ssl::context::tlsv13_server, [&](asio::ssl::context& fresh) {
    fresh.use_certificate(asio::buffer(keys.certificate), asio::ssl::context::pem);
    fresh.use_private_key(asio::buffer(keys.private_key), asio::ssl::context::pem);
  });
  const auto [host, port] = split_address(address);
  error_code error;
  const auto found = Resolver(loop.context()).resolve(host, std::to_string(port), error);
  if (error) throw Error(Code::invalid, "cannot listen on {}: {}", address, error.message());
  auto listener = std::make_unique<Acceptor<Tcp>>(loop, found.begin()->endpoint(), address,
                                                  [context, accept = std::move(accept)](Socket socket) {
                                                    accept(std::make_shared<TlsStream>(std::move(socket), context));
                                                  });
  listener->set_address(fmt::format("{}:{}", address.substr(0, address.rfind(':')), listener->endpoint().port()));
  return listener;
}

}  // namespace heddle::rpc
