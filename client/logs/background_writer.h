// Writes to a descriptor from a thread of its own, so that a reader who pauses holds up no event loop.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/event_loop.h"

namespace heddle::client {

class BackgroundWriter {
 public:
  /// `on_progress` runs on the loop when the backlog has shrunk.
  BackgroundWriter(EventLoop& loop, int fd, std::function<void()> on_progress);
  BackgroundWriter(const BackgroundWriter&) = delete;
  BackgroundWriter& operator=(const BackgroundWriter&) = delete;
  /// Does not wait for a write that is stuck.
  ~BackgroundWriter();

  void add(std::string_view bytes) { gathered_ += bytes; }
  bool has_gathered() const { return !gathered_.empty(); }
  /// Starts to write what was added.
  void send();
  std::size_t backlog() const { return backlog_; }
  /// The errno of a write that failed, or 0. Nothing is written after that.
  int error() const { return error_; }

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::function<void()> on_progress_;
  std::string gathered_;
  std::size_t backlog_ = 0;
  int error_ = 0;
  bool started_ = false;
  Lifetime lifetime_;
};

}  // namespace heddle::client
