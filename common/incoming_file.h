#pragma once

#include <optional>
#include <string>

#include "common/crypto.h"
#include "common/error.h"
#include "common/files.h"

namespace heddle {

/// A file that arrives in pieces, and takes its name only once it matches its hash. It holds no descriptor between
/// pieces. Once a piece has failed, all later ones fail too.
class IncomingFile {
 public:
  IncomingFile(std::string path, std::string sha256_hex, std::int64_t size, mode_t mode, bool durable);

  /// The last piece throws if the content does not match. If `durable`, the file then survives a power cut.
  void append(std::string_view bytes);

  /// Removes what has arrived for `path`, whole or not, or the folder that has taken its place.
  static void remove(const std::string& path);

 private:
  void finish(File draft);

  std::string path_;
  std::string expected_;
  std::int64_t size_;
  mode_t mode_;
  bool durable_;
  std::int64_t written_ = 0;
  Sha256 hash_;
  std::optional<Error> failure_;
};

}  // namespace heddle
