// Brings one shipped file to its place on the disk: fetches it, checks its hash, and unpacks it if it is an archive.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/incoming_file.h"
#include "nodemanager/cache/unpacker.h"
#include "wire/staging.h"

namespace heddle::nm {

class Download {
 public:
  /// Gets the bytes or an error, later and on the loop.
  using OnPiece = std::function<void(const std::optional<Error>&, std::string bytes)>;
  using Read = std::function<void(const wire::ReadStagedRequest&, OnPiece)>;
  struct Task {
    wire::StagedFile file;
    std::string path;
    UnixAccount user;
    std::int64_t cache_size = 0;
    int lock = -1;  ///< The cache entry's, if it is one.
  };

  /// `disk` must have one thread. `done` may destroy this. Unless it succeeds, the caller must remove what it leaves,
  /// after the work that `disk` still has. An error of Code::invalid is the file's own fault.
  Download(EventLoop& loop, Workers& disk, Read read, Task task, Workers::Done done);

 private:
  void ask_for_more();
  void store(std::string bytes);
  void unpack();
  void finish(const std::optional<Error>& error);
  void fail(const Error& error) { finish(Error(Code::io, "{}", error.what())); }

  EventLoop& loop_;
  Workers& disk_;
  Read read_;
  Task task_;
  Workers::Done done_;
  std::shared_ptr<IncomingFile> file_;
  // In pieces:
  std::int64_t count_;
  std::int64_t asked_ = 0;
  std::int64_t stored_ = 0;
  std::int64_t written_ = 0;
  std::map<std::int64_t, std::string> early_;  ///< That overtook another.
  std::optional<Unpacker> unpacker_;
  Lifetime lifetime_;
};

}  // namespace heddle::nm
