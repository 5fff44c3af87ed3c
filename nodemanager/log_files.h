// Containers' output on disk: <directory>/<application>/<container>.stdout and .stderr.
#pragma once

#include <string>

#include "common/ids.h"
#include "wire/logs_types.h"

namespace heddle::nm {

class LogFiles {
 public:
  explicit LogFiles(std::string directory) : directory_(std::move(directory)) {}

  std::string prefix(const ContainerId& container) const;
  wire::LogListing list(const ApplicationId& application, const std::string& node) const;
  /// Up to one attachment's worth. A stream that has no file is empty.
  std::string read(const wire::ReadLogRequest& request) const;
  void remove(const ApplicationId& application) const;

 private:
  std::string folder(const ApplicationId& application) const { return directory_ + "/" + application.str(); }

  std::string directory_;
};

}  // namespace heddle::nm
