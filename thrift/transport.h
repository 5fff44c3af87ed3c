// Byte streams: plain on Unix sockets, TLS on TCP. The only code that touches sockets.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/event_loop.h"
#include "common/files.h"
#include "thrift/certificates.h"

namespace heddle::rpc {

/// At most one read and one write may be under way. Their callbacks come even after close().
class Stream {
 public:
  /// `count` is 0 once the stream has ended or failed.
  using Done = std::function<void(std::size_t count)>;

  virtual ~Stream() = default;
  virtual void read_some(std::span<char> into, Done done) = 0;
  /// Sends `descriptor`, if there is one, with the first byte. Only a Unix socket can.
  virtual void write_some(std::string_view bytes, int descriptor, Done done) = 0;
  /// The oldest descriptor received and not yet taken. Only the connecting side accepts any.
  virtual Fd take_descriptor() { return {}; }
  virtual std::optional<uid_t> peer_uid() { return std::nullopt; }
  virtual void close() = 0;
};

struct Endpoint {
  std::string address;    ///< "unix:/path" or "host:port".
  std::string name;       ///< For TLS: the name that the server's certificate must hold.
  std::string authority;  ///< For TLS: the file of the one CA to trust.
};

/// Calls `done` once, with a stream or with the reason that there is none: Code::unavailable if trying again may help.
void connect(EventLoop& loop, const Endpoint& endpoint,
             std::function<void(std::shared_ptr<Stream>, std::optional<Error>)> done);

class Listener {
 public:
  using Accept = std::function<void(std::shared_ptr<Stream>)>;

  /// Replaces a socket that an earlier process left at `path`.
  static std::unique_ptr<Listener> on_unix(EventLoop& loop, const std::string& path, Accept accept);
  /// Port 0 takes any free one. The handshake happens within the stream's first read.
  static std::unique_ptr<Listener> on_tcp(EventLoop& loop, const std::string& address, const KeyPair& keys,
                                          Accept accept);

  virtual ~Listener() = default;
  virtual std::string address() const = 0;
};

}  // namespace heddle::rpc
