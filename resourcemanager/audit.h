// Who did what: one JSON object a line, in a file that only the ResourceManager's user can read.
#pragma once

#include <map>
#include <string>

#include "common/clock.h"
#include "common/error.h"
#include "common/rotating_file.h"
#include "thrift/identity.h"

namespace heddle::rm {

class Audit {
 public:
  /// With no `file`, it records nothing.
  explicit Audit(const std::string& file);

  void done(const rpc::Identity& caller, std::string_view action, std::string_view subject,
            std::string_view detail = "");
  void refused(const rpc::Identity& caller, std::string_view action, const Error& error);

 private:
  void write(const rpc::Identity& caller, std::string_view action, std::string_view outcome, std::string_view subject,
             std::string_view detail);

  std::optional<log::RotatingFile> file_;
  /// Refusals cost their caller nothing, so each may fill only so many lines a minute. By user, or else by address.
  std::map<std::string, int> refusals_;
  TimePoint minute_ends_;
};

}  // namespace heddle::rm
