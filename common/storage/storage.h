// Where jobs' data lives. Every path here is one that storage::resolve returned, or a child of one.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace heddle::storage {

struct Entry {
  std::string path;
  bool is_directory = false;
  std::int64_t size = 0;
  std::int64_t modified = 0;  ///< Nanoseconds since 1970.
};

class Reader {
 public:
  virtual ~Reader() = default;
  virtual std::int64_t size() const = 0;
  /// Returns less than `size` only at the end of the file.
  virtual std::size_t read_at(std::int64_t offset, char* into, std::size_t size) = 0;
};

class Writer {
 public:
  virtual ~Writer() = default;
  virtual void write(std::string_view bytes) = 0;
  /// Once this returns, the content survives a power cut.
  virtual void close() = 0;
};

/// When a file that is being written will be read.
enum class Reading : std::uint8_t {
  soon,
  /// So it may bypass the cache, which it would only fill at the cost of what is still needed.
  later,
};

class FileSystem {
 public:
  virtual ~FileSystem() = default;

  /// Follows links. Refuses what is neither file nor folder, such as a pipe, which tasks could not read in parallel.
  virtual std::optional<Entry> stat(const std::string& path) = 0;
  /// Whether anything has this name, even a link to nothing.
  virtual bool exists(const std::string& path) = 0;
  virtual bool is_directory(const std::string& path) = 0;
  /// The names in a folder, sorted.
  virtual std::vector<std::string> list(const std::string& path) = 0;
  virtual std::unique_ptr<Reader> open(const std::string& path) = 0;
  /// The file must be new, and its folder must exist.
  virtual std::unique_ptr<Writer> create(const std::string& path, Reading reading) = 0;
  /// Returns false if it was already there.
  virtual bool make_directory(const std::string& path) = 0;
  /// Never replaces or nests: throws Code::already_exists if `to` is there.
  virtual void rename(const std::string& from, const std::string& to) = 0;
  /// Makes a file's content, or a folder's list of names, survive a power cut.
  virtual void sync(const std::string& path) = 0;
  /// A missing path is no error.
  virtual void remove_tree(const std::string& path) = 0;
  /// The one name of an existing path, with links resolved.
  virtual std::string canonical(const std::string& path) = 0;
};

/// A path or URI as a user typed it, made absolute. Throws Code::invalid for a scheme that Heddle cannot read.
std::string resolve(std::string_view typed);
/// `path` as a URI, as Hadoop shows it: file:/a/b
std::string to_uri(const std::string& path);
FileSystem& file_system(const std::string& path);

}  // namespace heddle::storage
