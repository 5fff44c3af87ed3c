// How a task divides its container's memory, so that it stays within it whatever the input.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/units.h"
#include "mrruntime/job/properties.h"

namespace heddle::mr {

constexpr std::int64_t least_task_memory = 32 * mib;

struct MemoryPlan {
  MemoryPlan(std::int64_t container, const Tuning& tuning, bool folds, bool combines) {
    constexpr std::int64_t program_and_buffers = 20 * mib;
    const auto usable = std::max(container, least_task_memory) - program_and_buffers;
    spare = usable / 4;
    // One record may be in the reader, an encoder, a block and a compressor at once, and a merge needs two.
    record_limit = std::min(usable / 32, gib);
    const auto working = usable - spare - 4 * record_limit;
    fold = folds ? std::min({working / 2, 4 * gib, tuning.sort_buffer.value_or(working)}) : 0;
    const auto sorting = working - fold;
    sort = std::min({combines ? sorting * 2 / 3 : sorting, 2 * gib, tuning.sort_buffer.value_or(sorting)});
    combined = combines ? sort / 2 : 0;
    merge = working * 2 / 5;
    fetched = std::min(working - merge, tuning.sort_buffer.value_or(working));
  }

  std::int64_t spare;  ///< For the job's own code or scripts.
  std::int64_t record_limit;
  // A map has these, and frees them before it merges its spills.
  std::int64_t fold;
  std::int64_t sort;
  std::int64_t combined;  ///< For a combiner's output.
  // A reducer has these.
  std::int64_t merge;    ///< For one block of each run that is being merged.
  std::int64_t fetched;  ///< For map output from other nodes.
};

}  // namespace heddle::mr
