// Watches the free bytes on the disks that a node's containers write to.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/event_loop.h"

namespace heddle::nm {

class DiskHealth {
 public:
  /// `on_change` is called whenever problem() has changed.
  DiskHealth(EventLoop& loop, std::vector<std::string> folders, std::int64_t least_free,
             std::function<void()> on_change);

  /// Empty while all is well.
  const std::string& problem() const { return problem_; }

 private:
  std::string examine(bool recovering) const;
  void watch();

  std::vector<std::string> folders_;
  std::int64_t least_free_;
  std::function<void()> on_change_;
  std::string problem_;
  Timer timer_;
  Workers disk_;
};

}  // namespace heddle::nm
