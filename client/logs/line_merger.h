// Joins many streams into one or two, a whole line at a time.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>

#include "common/units.h"
#include "wire/logs_types.h"

namespace heddle::client {

class LineMerger {
 public:
  struct Options {
    bool prefix = false;               ///< "[task] " before each line.
    bool one_destination = false;      ///< What goes to the two streams ends up together.
    std::size_t most_held = 16 * mib;  ///< Past this, the longest unfinished line goes out as it is.
  };
  using Write = std::function<void(wire::LogStream::type, std::string_view)>;

  LineMerger(const Options& options, Write write) : options_(options), write_(std::move(write)) {}

  void add(const wire::LogFile& from, std::string_view bytes);
  /// Ends its last line.
  void end(const wire::LogFile& from);
  void end_all();
  /// Writes the unfinished lines that have not grown since the last call. Each goes on where it stopped, unless
  /// another has come between.
  void show_waiting();

 private:
  using Key = std::pair<std::string, wire::LogStream::type>;
  struct Source {
    wire::LogStream::type stream{};
    std::string task;
    std::string prefix;
    std::string held;
    bool has_grown = false;
  };

  void write(Source& source, std::string_view text);
  void write_held(Source& source);
  void end_line(Source& source);
  const Source*& open_line(const Source& source) {
    return open_lines_.at(options_.one_destination ? 0 : source.stream != 0);
  }

  Options options_;
  Write write_;
  std::map<Key, Source> sources_;
  std::array<const Source*, 2> open_lines_{};  ///< Whose line each destination is in the middle of.
  std::size_t held_ = 0;
};

}  // namespace heddle::client
