#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <csignal>
#include <map>
#include <mutex>

#include "common/text.h"
#include "thrift/acceptor.h"
#include "thrift/openssl.h"

namespace heddle::rpc {
namespace {

using Tcp = asio::ip::tcp;
using Socket = Acceptor<Tcp>::Socket;
using Resolver = asio::ip::basic_resolver<Tcp, Executor>;
using Context = std::shared_ptr<SSL_CTX>;

/// TLS 1.3 only. AES-128 first, because the shuffle's speed is the cipher's.
Context make_context() {
  std::signal(SIGPIPE, SIG_IGN);  // OpenSSL writes to sockets with a plain write().
  Context context = own(OPENSSL(SSL_CTX_new)(OPENSSL(TLS_method)()), OPENSSL(SSL_CTX_free));
  require(OPENSSL(SSL_CTX_ctrl)(context.get(), SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_3_VERSION, nullptr) == 1 &&
          OPENSSL(SSL_CTX_set_num_tickets)(context.get(), 0) == 1 &&
          OPENSSL(SSL_CTX_set_ciphersuites)(
              context.get(), "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256") == 1);
  OPENSSL(SSL_CTX_ctrl)(context.get(), SSL_CTRL_SET_READ_AHEAD, 1, nullptr);
  return context;
}

/// A context takes milliseconds to make, so each process makes one for each authority.
Context client_context(const std::string& authority) {
  static std::mutex mutex;
  static std::map<std::string, Context> contexts;
  const std::lock_guard lock(mutex);
  auto& context = contexts[authority];
  if (!context) {
    const auto fresh = make_context();
    const auto trusted = read_certificate(read_file(authority));
    require(OPENSSL(X509_STORE_add_cert)(OPENSSL(SSL_CTX_get_cert_store)(fresh.get()), trusted.get()) == 1);
    OPENSSL(SSL_CTX_set_verify)(fresh.get(), SSL_VERIFY_PEER, nullptr);
    context = fresh;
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

/// OpenSSL works on the socket itself, and Asio says when that is ready.
class TlsStream final : public Stream, public std::enable_shared_from_this<TlsStream> {
 public:
  TlsStream(Socket socket, const Context& context)
      : socket_(std::move(socket)), tls_(own(OPENSSL(SSL_new)(context.get()), OPENSSL(SSL_free))) {}

  void accept() {
    attach();
    OPENSSL(SSL_set_accept_state)(tls_.get());
  }

  void connect(const Endpoint& endpoint, const Connected& done) {
    require(!endpoint.name.empty() && OPENSSL(SSL_set1_host)(tls_.get(), endpoint.name.c_str()) == 1);
    const auto [host, port] = split_address(endpoint.address);
    const auto fail = [address = endpoint.address, done](error_code error) {
      done(nullptr, Error(Code::unavailable, "cannot connect to {}: {}", address, error.message()));
    };
    const auto shake_hands = [self = shared_from_this(), endpoint, done, fail](error_code error, const Tcp::endpoint&) {
      if (error) return fail(error);
      self->attach();
      const auto step = [](SSL* tls) { return OPENSSL(SSL_connect)(tls); };
      self->drive(step, [=](std::size_t succeeded) {
        if (succeeded > 0) return done(self, {});
        const long verdict = OPENSSL(SSL_get_verify_result)(self->tls_.get());
        if (verdict == X509_V_OK) return fail(asio::error::connection_aborted);
        done(nullptr, Error(Code::unauthenticated, "{} is not this cluster's {}: {}", endpoint.address, endpoint.name,
                            OPENSSL(X509_verify_cert_error_string)(verdict)));
      });
    };
    const auto dial = [self = shared_from_this(), fail, shake_hands](error_code error,
                                                                     const Resolver::results_type& found) {
      if (error) return fail(error);
      asio::async_connect(self->socket_, found, shake_hands);
    };
    // Looking up a name starts a thread, which a numeric address does not need.
    error_code not_numeric;
    const auto numeric = asio::ip::make_address(host, not_numeric);
    if (!not_numeric) return dial({}, Resolver::results_type::create({numeric, port}, host, ""));
    const auto resolver = std::make_shared<Resolver>(socket_.get_executor());
    resolver->async_resolve(host, std::to_string(port),
                            [resolver, dial](error_code error, const auto& found) { dial(error, found); });
  }

  void read_some(std::span<char> into, Done done) override {
    drive([into](SSL* tls) { return OPENSSL(SSL_read)(tls, into.data(), static_cast<int>(into.size())); },
          std::move(done));
  }

  void write_some(std::string_view bytes, int descriptor, Done done) override {
    HEDDLE_CHECK(descriptor < 0);
    drive([bytes](SSL* tls) { return OPENSSL(SSL_write)(tls, bytes.data(), static_cast<int>(bytes.size())); },
          std::move(done));
  }

  /// Frames carry their length, so a cut stream is noticed without TLS's own goodbye.
  void close() override {
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

 private:
  /// If any of this fails, so does the first read or write.
  void attach() {
    error_code ignored;
    std::ignore = socket_.set_option(Tcp::no_delay(true), ignored);
    std::ignore = socket_.set_option(asio::socket_base::keep_alive(true), ignored);
    std::ignore = socket_.native_non_blocking(true, ignored);
    OPENSSL(SSL_set_fd)(tls_.get(), socket_.native_handle());
  }

  /// Repeats `step` whenever the socket is ready for it, then gives `done` its count, or 0.
  template <class Step>
  void drive(Step step, Done done) {
    // Once closed, the descriptor's number may be another file's.
    const int count = socket_.is_open() ? step(tls_.get()) : 0;
    const int want = count > 0 || !socket_.is_open() ? SSL_ERROR_NONE : OPENSSL(SSL_get_error)(tls_.get(), count);
    if (want == SSL_ERROR_WANT_READ || want == SSL_ERROR_WANT_WRITE) {
      return socket_.async_wait(want == SSL_ERROR_WANT_READ ? Socket::wait_read : Socket::wait_write,
                                [self = shared_from_this(), step, done = std::move(done)](error_code error) {
                                  error ? done(0) : self->drive(step, done);
                                });
    }
    // SSL_get_error would blame the next connection for what is left in this thread's queue.
    if (count <= 0) OPENSSL(ERR_clear_error)();
    asio::post(socket_.get_executor(), [count, done = std::move(done)] { done(std::max(count, 0)); });
  }

  Socket socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_;
};

}  // namespace

void connect_tls(EventLoop& loop, const Endpoint& endpoint, Connected done) {
  std::make_shared<TlsStream>(Socket(loop.context()), client_context(endpoint.authority))->connect(endpoint, done);
}

std::unique_ptr<Listener> Listener::on_tcp(EventLoop& loop, const std::string& address, const KeyPair& keys,
                                           Accept accept) {
  const auto context = make_context();
  require(OPENSSL(SSL_CTX_use_certificate)(context.get(), read_certificate(keys.certificate).get()) == 1 &&
          OPENSSL(SSL_CTX_use_PrivateKey)(context.get(), read_private_key(keys.private_key).get()) == 1);
  const auto [host, port] = split_address(address);
  error_code error;
  const auto found = Resolver(loop.context()).resolve(host, std::to_string(port), error);
  if (error) throw Error(Code::invalid, "cannot listen on {}: {}", address, error.message());
  auto listener = std::make_unique<Acceptor<Tcp>>(
      loop, found.begin()->endpoint(), address, [context, accept = std::move(accept)](Socket socket) {
        const auto stream = std::make_shared<TlsStream>(std::move(socket), context);
        stream->accept();
        accept(stream);
      });
  listener->set_address(fmt::format("{}:{}", address.substr(0, address.rfind(':')), listener->endpoint().port()));
  return listener;
}

}  // namespace heddle::rpc
