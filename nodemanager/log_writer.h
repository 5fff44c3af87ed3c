// A shepherd's side of a container's output: from the command's two pipes to its log files.
#pragma once

#include <poll.h>

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/files.h"

namespace heddle::nm {

struct LogOptions {
  std::string prefix;  ///< ".stdout" and ".stderr" are added.

  /// As one argument of a shepherd's, and back.
  std::string encode() const { return prefix; }
  static LogOptions decode(const std::string& argument) { return {argument}; }
};

class LogWriter {
 public:
  static constexpr std::size_t tail_size = 4096;

  /// `on_output` is called when there is more to read in a log.
  LogWriter(const LogOptions& options, Fd out, Fd err, std::function<void()> on_output);

  /// Call copy() with these once they have been polled, and no later than deadline().
  std::vector<pollfd> watched() const;
  std::optional<TimePoint> deadline() const { return std::nullopt; }
  void copy(std::span<const pollfd> polled);
  /// Takes what is left in the pipes, once the whole process tree is gone.
  void finish();

  std::string_view stderr_tail() const { return outputs_[1].tail; }
  /// The errno of a write that failed, or 0.
  int error() const { return error_; }

 private:
  /// Its file is made on the first byte.
  struct Output {
    Fd pipe;
    std::string path;
    File file;
    std::string tail;
  };

  bool copy_some(Output& output);

  std::array<Output, 2> outputs_;
  std::function<void()> on_output_;
  int error_ = 0;
};

}  // namespace heddle::nm
