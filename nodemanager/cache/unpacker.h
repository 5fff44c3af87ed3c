// Unpacks an archive in a process of its own, which has its user's rights alone and cannot harm the daemon.
#pragma once

#include <string>
#include <vector>

#include "common/event_loop.h"
#include "common/files.h"
#include "common/process.h"

namespace heddle::nm {

/// The word after `heddle` that unpacks its standard input into its working directory.
inline constexpr const char* unpack_command = "internal-unpack";
int run_unpacker(const std::vector<std::string>& arguments);

class Unpacker {
 public:
  struct Task {
    File packed;
    std::string directory;
    UnixAccount user;
    std::int64_t cache_size = 0;
    int lock = -1;  ///< Kept open for as long as the process writes.
  };

  /// `done` may destroy this. An error of Code::invalid is the archive's own fault.
  Unpacker(EventLoop& loop, const Task& task, Workers::Done done);

 private:
  Pipe complaint_ = make_pipe();
  Child child_;
};

}  // namespace heddle::nm
