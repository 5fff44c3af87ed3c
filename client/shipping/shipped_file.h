// One file, folder or text that an application ships, and its bytes as they travel.
#pragma once

#include <optional>
#include <string>

#include "common/files.h"
#include "common/survey.h"
#include "wire/types.h"

namespace heddle::client {

/// Whether the name ends as a tar or zip file's does.
bool is_archive_name(const std::string& path);

class ShippedFile {
 public:
  /// A folder travels as an archive. A script loses a byte-order mark and CRLF line ends, which would keep it from
  /// starting. Throws if there is no such file.
  static ShippedFile from_path(const std::string& path, const std::string& name, bool unpack);
  static ShippedFile from_content(const std::string& name, std::string content);

  /// Until hash() is called, it has a hash only if one is remembered, and a folder's size may be a guess.
  const wire::StagedFile& staged() const { return staged_; }
  void hash();
  /// Hashes a file whose hash was only remembered, before its bytes are sent. Returns false if that gave another.
  bool confirm();
  /// Empty unless it came from one.
  const std::string& path() const { return path_; }
  /// `length` bytes, or all that are left. Throws if the file has shrunk.
  std::string read(std::int64_t offset, std::int64_t length);

 private:
  std::int64_t pack();

  wire::StagedFile staged_;
  std::string path_;
  std::optional<Survey> survey_;  ///< Of a source whose hash is worth remembering.
  bool is_folder_ = false;
  bool recalled_ = false;
  File packed_;
  std::optional<std::string> content_;
};

}  // namespace heddle::client
