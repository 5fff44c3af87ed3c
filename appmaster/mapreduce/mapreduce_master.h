// The MapReduce ApplicationMaster: a JobCore on the public SDK, plus the commit.
#pragma once

namespace heddle::mr {

/// The word after `heddle` that starts this master.
inline constexpr const char* master_command = "internal-mapreduce-master";
/// The shipped file that holds the JobDescription. Tasks get all the others.
inline constexpr const char* description_file = ".heddle-job";

int run_master();

}  // namespace heddle::mr
