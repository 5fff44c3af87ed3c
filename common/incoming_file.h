#pragma once

#include <string>

#include "common/crypto.h"
#include "common/files.h"

namespace heddle {

/// A file that arrives in pieces, and takes its name only once it matches its hash. Until then the destructor
/// removes it.
class IncomingFile {
 public:
  IncomingFile(std::string path, std::string sha256_hex, mode_t mode);
  IncomingFile(const IncomingFile&) = delete;
  IncomingFile& operator=(const IncomingFile&) = delete;
  ~IncomingFile();

  void append(std::string_view bytes);
  /// Throws if the content does not match. With `durable`, the file survives a power cut.
  void finish(bool durable);

 private:
  std::string path_;
  std::string expected_;
  File draft_;
  Sha256 hash_;
  bool finished_ = false;
};

}  // namespace heddle
