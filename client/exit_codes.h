#pragma once

#include "common/error.h"

namespace heddle::client {

constexpr int exit_success = 0;
constexpr int exit_job_failed = 1;
constexpr int exit_usage = 2;

inline constexpr const char* exit_code_help = R"(Exit codes:
  0 success                  3 input or id not found     6 cluster cannot be reached   9 disk or internal error
  1 job failed or killed     4 output already exists     7 not permitted               130 interrupted
  2 wrong usage or file      5 no node can fit the job   8 over a limit)";

inline int exit_code_of(Code code) {
  switch (code) {
    case Code::invalid: return exit_usage;
    case Code::not_found: return 3;
    case Code::already_exists: return 4;
    case Code::unsatisfiable: return 5;
    case Code::unavailable:
    case Code::timed_out: return 6;
    case Code::unauthenticated:
    case Code::denied: return 7;
    case Code::limit: return 8;
    default: return 9;
  }
}

}  // namespace heddle::client
