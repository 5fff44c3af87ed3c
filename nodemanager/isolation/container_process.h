// A container's shepherd, as its NodeManager sees it.
#pragma once

#include <functional>
#include <optional>

#include "common/event_loop.h"
#include "common/files.h"
#include "common/process.h"
#include "nodemanager/isolation/shepherd.h"
#include "wire/types_types.h"

namespace heddle::nm {

class ContainerProcess {
 public:
  struct Events {
    std::function<void(pid_t)> on_started;
    std::function<void()> on_output;
    /// The container is over, while its shepherd still tidies up. If `stuck`, a process outlasts SIGKILL.
    /// It is left out if the shepherd's exit is seen first.
    std::function<void(wire::ContainerExit, bool stuck)> on_over;
    /// Once the shepherd and the whole process tree are gone, unless `lost`: the shepherd was killed, and may have left
    /// its cgroup. It may destroy this object.
    std::function<void(wire::ContainerExit, bool lost)> on_gone;
  };

  ContainerProcess(EventLoop& loop, const ShepherdOptions& options, const wire::LaunchSpec& spec, Events events);
  /// If the shepherd still runs, it is left to end the container by itself.
  ~ContainerProcess() { child_.detach(); }

  /// SIGTERM now, SIGKILL after the grace period.
  void stop();

 private:
  ContainerProcess(EventLoop& loop, Pipe sockets, const ShepherdOptions& options, const wire::LaunchSpec& spec,
                   Events events);
  void watch();
  bool read_notices();
  wire::ContainerExit describe_end(ExitStatus shepherd) const;

  Fd control_;
  ReadWatch watch_;
  Child child_;
  std::string program_;
  Limits limits_;
  Events events_;
  std::optional<Notice> ending_;
  bool gone_ = false;
};

}  // namespace heddle::nm
