#pragma once

#include <string>

#include "wire/mapreduce_types.h"

namespace heddle::mr {

/// What --replay takes: a task, and what decided the job's splits, so that another machine cuts the same ones.
struct Replay {
  wire::TaskName task;
  int slots = 1;
  std::int64_t map_memory = 0;

  /// Throws Code::invalid.
  static Replay parse(const std::string& text);
  /// "map-3:0:16:512": the task, its step, the slots, and the memory in MiB.
  std::string str() const;
};

}  // namespace heddle::mr
