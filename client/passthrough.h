#pragma once

#include <csignal>

#include "client/submission.h"

namespace heddle::client {

/// Copies one of a container's output streams to one of ours, as it grows.
class Passthrough {
 public:
  Passthrough(Submission& submission, wire::LogStream::type stream, int fd) : submission_(submission), fd_(fd) {
    file_.stream = stream;
  }

  /// Does nothing for the container that it already follows.
  void follow(const std::string& container, const std::string& node) {
    if (container.empty() || container == file_.container_id) return;
    file_.container_id = container;
    file_.node = node;
    lifetime_.reset();
    done_ = false;
    read(0);
  }

  bool done() const { return done_; }
  const std::optional<Error>& error() const { return error_; }

 private:
  void read(std::int64_t offset) {
    auto request = log_request(file_, offset);
    request.wait_millis = poll_millis;
    submission_.cluster().client().call(wire::log_protocol::read_log, request, {poll_deadline},
                                        lifetime_.guard([this, offset](auto& result) {
                                          error_ = result.error;
                                          const auto& bytes = result.attachment.bytes;
                                          try {
                                            write_all(fd_, bytes, "the command's output");
                                          } catch (const Error& error) {
                                            // As for a local command, a reader that has gone ends it.
                                            if (errno != EPIPE) error_ = error;
                                            submission_.interrupt(SIGPIPE);
                                            result.response.ended = true;
                                          }
                                          done_ = error_ || result.response.ended;
                                          if (!done_) read(offset + std::ssize(bytes));
                                        }));
  }

  Submission& submission_;
  int fd_;
  wire::LogFile file_;
  bool done_ = true;
  std::optional<Error> error_;
  Lifetime lifetime_;
};

}  // namespace heddle::client
