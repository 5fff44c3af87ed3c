// Frames over a stream, for clients and servers alike.
//
// A frame is a 32-bit big-endian length and that many bytes of one Thrift message, as in Thrift's framed transport.
// If the length's top bit is set, the bytes are instead the attachment of the message that follows; if the next bit
// is set too, a descriptor came with them.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "thrift/allowance.h"
#include "thrift/attachment.h"
#include "thrift/transport.h"

namespace heddle::rpc {

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  /// If on_message throws an Error, the connection closes with it. Neither is called after close().
  struct Handlers {
    std::function<void(std::string_view message, Attachment attachment)> on_message;
    std::function<void(const Error& reason)> on_closed;
    /// Optional. If it says no, the next message waits for resume().
    std::function<bool()> is_ready;
  };

  Connection(EventLoop& loop, std::shared_ptr<Stream> stream) : loop_(loop), stream_(std::move(stream)) {}

  /// With `pushes_back`, no more messages are taken while the peer is slow to read what it was sent.
  void start(Handlers handlers, bool pushes_back);
  /// A longer frame closes the connection before its bytes are read.
  void limit_frames(std::size_t bytes) { frame_limit_ = bytes; }
  /// Counts its buffers against `allowance`. A large message that would overdraw that closes the connection.
  void draw_on(std::shared_ptr<Allowance> allowance) { allowance_ = std::move(allowance); }
  void resume();
  /// Messages sent in one turn of the loop leave in one write.
  void send(std::string_view message, Attachment attachment = {});
  /// Takes no more messages, and closes once those sent have left.
  void finish(const Error& reason);
  void close();

  bool is_open() const { return open_; }
  Stream& stream() { return *stream_; }

 private:
  void read_more();
  void read_attachment(std::size_t filled);
  void take_frames();
  bool take_frame();
  void append(std::string_view bytes);
  void write_more();
  void require_room(std::size_t bytes) const;
  void count_buffers();
  void fail(const Error& reason);

  EventLoop& loop_;
  std::shared_ptr<Stream> stream_;
  Handlers handlers_;
  std::size_t frame_limit_ = max_message_size;
  bool open_ = true;
  bool pushes_back_ = false;
  std::optional<Error> finishing_;

  std::string input_;
  std::size_t input_begin_ = 0;
  std::size_t input_end_ = 0;
  Attachment attachment_;  ///< For the next message.
  bool paused_ = false;    ///< No read is under way.
  std::shared_ptr<Allowance> allowance_;
  std::int64_t counted_input_ = 0;
  std::int64_t counted_output_ = 0;

  std::deque<Attachment> output_;
  std::size_t output_sent_ = 0;  ///< Of the first piece.
  std::size_t output_bytes_ = 0;
  bool write_due_ = false;
  bool writing_ = false;  ///< The first piece is with the stream and must not move.
};

}  // namespace heddle::rpc
