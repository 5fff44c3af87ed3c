#include "nodemanager/disk_health.h"

#include <sys/statvfs.h>

#include "common/units.h"

namespace heddle::nm {

DiskHealth::DiskHealth(EventLoop& loop, std::vector<std::string> folders, std::int64_t least_free,
                       std::function<void()> on_change)
    : folders_(std::move(folders)),
      least_free_(least_free),
      on_change_(std::move(on_change)),
      problem_(examine(false)),
      timer_(loop),
      disk_(loop, 1) {
  watch();
}

/// It takes a little more to recover than to fail, so that a disk at the limit does not flap.
std::string DiskHealth::examine(bool recovering) const {
  constexpr fsfilcnt_t least_inodes = 100;
  const auto needed = least_free_ + (recovering ? least_free_ / 8 : 0);
  for (const auto& folder : folders_) {
    struct statvfs disk{};
    if (::statvfs(folder.c_str(), &disk) != 0) return system_error(errno, "cannot use " + folder).what();
    if ((disk.f_flag & ST_RDONLY) != 0) return fmt::format("the disk of {} is read-only", folder);
    // No exact figure, which would be news at every look.
    if (disk.f_bavail * disk.f_frsize < static_cast<std::uint64_t>(needed)) {
      return fmt::format("the disk of {} is nearly full (nodes.min_free_disk is {})", folder,
                         format_bytes(least_free_));
    }
    if (disk.f_files > 0 && disk.f_favail < least_inodes)
      return fmt::format("the disk of {} has run out of inodes", folder);
  }
  return "";
}

void DiskHealth::watch() {
  timer_.after(1s, [this] {
    const auto found = std::make_shared<std::string>();
    disk_.run([this, found, recovering = !problem_.empty()] { *found = examine(recovering); },
              [this, found](const auto&) {
                if (std::exchange(problem_, *found) != *found) on_change_();
                watch();
              });
  });
}

}  // namespace heddle::nm
