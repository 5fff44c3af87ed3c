#include "common/incoming_file.h"

#include <unistd.h>

#include <cstdio>

#include "common/error.h"
#include "common/text.h"

namespace heddle {

IncomingFile::IncomingFile(std::string path, std::string sha256_hex, mode_t mode)
    : path_(std::move(path)),
      expected_(std::move(sha256_hex)),
      draft_(fmt::format("{}.{}.part", path_, to_hex(random_bytes(4))), O_WRONLY | O_CREAT | O_EXCL, mode) {}

IncomingFile::~IncomingFile() {
  if (!finished_) ::unlink(draft_.path().c_str());
}

void IncomingFile::append(std::string_view bytes) {
  draft_.write(bytes);
  hash_.add(bytes);
}

void IncomingFile::finish(bool durable) {
  if (hash_.hex() != expected_)
    throw Error(Code::invalid, "a shipped file changed while it was being sent. Try again.");
  if (durable) draft_.sync();
  draft_.close();
  if (std::rename(draft_.path().c_str(), path_.c_str()) != 0) throw_errno("cannot write {}", path_);
  finished_ = true;
  if (durable) sync_directory(parent_path(path_));
}

}  // namespace heddle
