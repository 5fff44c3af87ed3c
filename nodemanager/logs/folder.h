// One application's logs on one node:
//
//   catalog                      a line for each container that wrote something and has ended
//   <container>.stdout           the start of the stream; likewise .stderr
//   <container>.stdout.more/<n>  later segments, each named by its offset
//   <container>.stdout.index     where each task's output lies, with segments of its own
//   <container>.stdout.pace      a FIFO that tells the shepherd how far its follower has read
//
// Without root a container can reach this folder, so nothing here follows a link or waits for a FIFO.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"

namespace heddle::nm {

/// By wire::LogStream.
inline constexpr std::array<const char*, 2> stream_endings{".stdout", ".stderr"};
inline constexpr const char* index_ending = ".index";
inline constexpr const char* segments_ending = ".more";
inline constexpr const char* pace_ending = ".pace";

class LogFolder {
 public:
  /// Empty if there is none, unless it is to be made.
  static std::optional<LogFolder> open(const std::string& path, bool make = false);
  std::optional<LogFolder> subfolder(const std::string& name, bool make = false) const;

  std::vector<std::string> names() const;
  /// Empty if it is not there. Throws unless it is a plain file.
  std::optional<std::int64_t> size_of(const std::string& name) const;
  /// In milliseconds since 1970, or 0.
  std::int64_t changed_at(const std::string& name) const;
  /// No file if it is not there.
  File read(const std::string& name) const;
  File create(const std::string& name) const;
  void append(const std::string& name, std::string_view bytes) const;
  /// For reading and writing, without blocking. No descriptor if there is no such FIFO.
  Fd open_fifo(const std::string& name, bool make = false) const;
  void remove(const std::string& name) const;

 private:
  explicit LogFolder(File folder) : folder_(std::move(folder)) {}

  static std::optional<LogFolder> open_at(int parent, const std::string& name, std::string path, bool make);
  File open_file(const std::string& name, int flags) const;
  std::string path_of(const std::string& name) const { return folder_.path() + "/" + name; }
  /// Leads to this very folder, whatever has been put in its place.
  std::string pinned_path() const { return "/proc/self/fd/" + std::to_string(folder_.fd()); }

  File folder_;
};

}  // namespace heddle::nm
