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
#include "common/units.h"
#include "nodemanager/logs/index.h"
#include "nodemanager/logs/marks.h"

namespace heddle::nm {

struct LogOptions {
  std::string prefix;  ///< ".stdout" and ".stderr" are added.
  std::string nonce;
  std::int64_t limit = 0;  ///< For each stream.
  bool followed = false;

  /// How far a followed stream may run ahead of its reader.
  std::int64_t window() const { return std::min(limit / 4, 16 * mib); }
  /// As one argument of a shepherd's, and back.
  std::string encode() const;
  static LogOptions decode(const std::string& argument);
};

/// How far a follower has read a stream and its index. The NodeManager writes these to the stream's FIFO.
struct Pace {
  std::int64_t offset = 0;
  std::int64_t index_offset = 0;
};
/// Nobody is waited for.
constexpr Pace unpaced{no_offset, no_offset};

class LogWriter {
 public:
  static constexpr std::size_t tail_size = 4096;

  /// `on_output` is called when there is more to read in a log.
  LogWriter(const LogOptions& options, Fd out, Fd err, std::function<void()> on_output);

  /// Call copy() with these once they have been polled, and no later than deadline().
  std::vector<pollfd> watched() const;
  std::optional<TimePoint> deadline() const { return resting_until_; }
  void copy(std::span<const pollfd> polled);
  /// Takes what is in the pipes now, and waits for nothing.
  void finish();

  /// Of the last task, if there were marks.
  std::string_view stderr_tail() const { return streams_[1].tail(); }
  /// The errno of a write that failed, or 0.
  int error() const { return streams_[0].error() != 0 ? streams_[0].error() : streams_[1].error(); }

 private:
  class Stream {
   public:
    struct Taken {
      std::size_t bytes = 0;
      bool stored = false;
      bool marked = false;
    };

    Stream(const LogOptions& options, const char* ending, Fd pipe);
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;

    /// -1 while the follower is too far behind.
    int pipe() const;
    int pace_fifo() const { return pace_fifo_.get(); }
    void read_pace();
    Taken take();
    /// Returns whether it stored anything.
    bool finish();
    std::string_view tail() const { return tail_; }
    int error() const { return data_.error() != 0 ? data_.error() : index_.error(); }

   private:
    void add(std::string_view bytes);
    void add_mark(task_marks::Kind kind, std::string_view name);
    bool store();
    void listen_for_pace();
    std::size_t waiting_bytes() const;

    std::string path_;
    std::int64_t window_;
    Fd pipe_;
    MarkParser parser_;
    SegmentWriter data_;
    SegmentWriter index_;
    std::string new_data_;
    std::string new_index_;
    std::optional<IndexEntry> task_;
    bool task_is_indexed_ = false;
    bool marked_ = false;
    Pace pace_;
    Fd pace_fifo_;
    std::string tail_;
  };

  std::array<Stream, 2> streams_;
  std::function<void()> on_output_;
  std::optional<TimePoint> resting_until_;
};

}  // namespace heddle::nm
