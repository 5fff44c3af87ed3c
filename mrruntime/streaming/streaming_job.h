// Hadoop Streaming as a job: scripts as mapper, combiner and reducer, set up wholly by properties.
#pragma once

#include "heddle/job.h"

namespace heddle::streaming {

inline constexpr const char* job_name = "streaming";

void define(Job& job);

}  // namespace heddle::streaming
