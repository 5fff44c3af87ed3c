// A job program's two modes. `describe` runs in the client and plans the job; `task` runs in a container and takes
// tasks from the master until it has no more.
#pragma once

#include <functional>

#include "heddle/job.h"
#include "wire/mapreduce_types.h"

namespace heddle::mr {

/// A user's program reads a JobRequest on stdin and writes Described to this descriptor. The number in the words is
/// that of mapreduce.thrift's meaning, so a program built with another release says so.
inline constexpr const char* describe_argument = "--heddle-describe-1";
inline constexpr const char* task_argument = "--heddle-task-1";
constexpr int describe_result_fd = 3;

using Define = std::function<void(Job&)>;

/// Throws Code::invalid if the command line does not fit the job.
Job define_job(const wire::JobRequest& request, const Define& define);
wire::JobPlan plan_job(const wire::JobRequest& request, const Define& define);

/// `find` gives the job that a request names.
int run_tasks(const std::function<Define(const wire::JobRequest&)>& find);

}  // namespace heddle::mr
