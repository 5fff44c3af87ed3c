#pragma once

#include <span>
#include <string_view>

#include "mrruntime/task/program.h"

namespace heddle::mr {

/// The word after `heddle` that runs a built-in job's tasks.
inline constexpr const char* task_command = "internal-mapreduce-task";

struct BuiltinJob {
  std::string_view name;
  std::string_view summary;
  void (*define)(Job&);
};

/// The jobs of `heddle mr`.
std::span<const BuiltinJob> builtin_jobs();
/// One of those, or "streaming". Throws Code::invalid for any other name.
Define find_builtin(const wire::JobRequest& request);

}  // namespace heddle::mr
