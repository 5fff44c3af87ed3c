#include "common/incoming_file.h"

#include <sys/stat.h>

#include <cstdio>

namespace heddle {
namespace {

std::string draft_path(const std::string& path) { return path + ".part"; }

}  // namespace

IncomingFile::IncomingFile(std::string path, std::string sha256_hex, std::int64_t size, mode_t mode, bool durable)
    : path_(std::move(path)), expected_(std::move(sha256_hex)), size_(size), mode_(mode), durable_(durable) {}

void IncomingFile::append(std::string_view bytes) {
  if (failure_) throw Error(*failure_);
  try {
    // The folder may be a user's, who could put a link or a pipe there.
    File draft(draft_path(path_), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | (written_ == 0 ? O_CREAT | O_TRUNC : 0));
    draft.write_at(written_, bytes);
    hash_.add(bytes);
    const auto offset = std::exchange(written_, written_ + std::ssize(bytes));
    if (written_ >= size_) return finish(std::move(draft));
    // The disk works while the rest arrives, which leaves little for the final sync.
    if (durable_) ::sync_file_range(draft.fd(), offset, std::ssize(bytes), SYNC_FILE_RANGE_WRITE);
    draft.close();
  } catch (const Error& error) {
    failure_ = error;
    throw;
  }
}

void IncomingFile::finish(File draft) {
  if (hash_.hex() != expected_)
    throw Error(Code::invalid, "a shipped file changed while it was being sent. Try again.");
  if (::fchmod(draft.fd(), mode_) != 0) throw_errno("cannot write {}", path_);
  if (durable_) draft.sync();
  draft.close();
  if (std::rename(draft.path().c_str(), path_.c_str()) != 0) throw_errno("cannot write {}", path_);
  if (durable_) sync_directory(parent_path(path_));
}

void IncomingFile::remove(const std::string& path) {
  remove_tree(path);
  remove_tree(draft_path(path));
}

}  // namespace heddle
