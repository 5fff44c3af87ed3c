#include "nodemanager/isolation/container_process.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <csignal>

#include "common/log.h"
#include "common/own_cgroups.h"
#include "common/text.h"
#include "common/units.h"
#include "thrift/codec.h"

namespace heddle::nm {
namespace {

using Reason = wire::ExitReason;

Pipe socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("cannot make a socket");
  return {Fd(ends[0]), Fd(ends[1])};
}

Child start_shepherd(EventLoop& loop, const ShepherdOptions& options, const wire::LaunchSpec& spec, const Fd& control) {
  const File spec_file(Fd(::memfd_create("launch", MFD_CLOEXEC)), "a container's command");
  if (!spec_file) throw_errno("cannot pass on a container's command");
  spec_file.write_at(0, rpc::encode(spec));
  auto command = own_command(shepherd_command, options.to_arguments());
  // What this binary needs in order to start as the daemon did.
  for (const char* name : {"LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS"}) {
    if (auto value = environment_variable(name); !value.empty()) command.environment[name] = std::move(value);
  }
  command.ties = Command::Ties::own_session;
  static_assert(shepherd_control_fd == 3 && launch_spec_fd == 4);
  command.descriptors = {-1, -1, -1, control.get(), spec_file.fd()};
  return {loop, command};
}

/// What a shepherd that was killed has left behind. No other process can take a session's id while it has members.
void kill_session(pid_t session) {
  for (const auto& process : list_processes()) {
    if (process.session == session) ::kill(-process.group, SIGKILL);
  }
}

void describe_kill(const Usage& usage, const Limits& limits, wire::ContainerExit& exit) {
  exit.reason = usage.kill == Usage::Kill::memory ? Reason::OUT_OF_MEMORY : Reason::SIGNALED;
  exit.code = SIGKILL;
  if (usage.kill == Usage::Kill::processes) {
    exit.message = "was killed for running " + more_processes_than(limits.processes);
    return;
  }
  exit.message = fmt::format(
      "{}: it reached {}, and its limit is {}",
      usage.kill == Usage::Kill::memory ? "ran out of memory" : "was killed because its host ran out of memory",
      format_bytes(usage.peak_memory), format_bytes(limits.memory));
  const std::string_view name = usage.largest_name.data();
  exit.message +=
      fmt::format("; its largest process {} {}", name.empty() ? "had" : fmt::format("was {}, with", printable(name)),
                  format_bytes(usage.largest_memory));
  if (usage.shared_memory > limits.memory / 4) {
    exit.message += fmt::format("; {} was shared memory or files in a tmpfs", format_bytes(usage.shared_memory));
  }
}

/// For a message, which is stored and shown wherever the container is.
std::string shortened(const std::string& program) {
  constexpr std::size_t most_bytes = 300;
  if (program.size() <= most_bytes) return program;
  auto size = most_bytes;
  while (size > 0 && (program[size] & 0xC0) == 0x80) --size;  // Not within a character of UTF-8.
  return program.substr(0, size) + "...";
}

void describe_failure(const StartFailure& failure, const std::string& program, wire::ContainerExit& exit) {
  using Step = StartFailure::Step;
  const auto action = failure.step == Step::execute        ? fmt::format("run '{}'", program)
                      : failure.step == Step::become_user  ? "take on its user's rights"
                      : failure.step == Step::enter_folder ? "enter its folder"
                                                           : "set up its process";
  exit.reason = failure.step == Step::execute ? Reason::NOT_RUNNABLE : Reason::LAUNCH_FAILED;
  exit.code = failure.step == Step::execute && failure.error == ENOENT ? 127 : 126;
  exit.message = system_error(failure.error, "could not " + action).what();
}

}  // namespace

ContainerProcess::ContainerProcess(EventLoop& loop, const ShepherdOptions& options, const wire::LaunchSpec& spec,
                                   Events events)
    : ContainerProcess(loop, socket_pair(), options, spec, std::move(events)) {}

ContainerProcess::ContainerProcess(EventLoop& loop, Pipe sockets, const ShepherdOptions& options,
                                   const wire::LaunchSpec& spec, Events events)
    : control_(std::move(sockets.read)),
      watch_(loop, control_.get()),
      child_(start_shepherd(loop, options, spec, sockets.write)),
      program_(shortened(spec.command.front())),
      limits_(options.limits),
      events_(std::move(events)) {
  watch();
  child_.when_exited([this](ExitStatus status) {
    gone_ = true;
    read_notices();
    if (!ending_) kill_session(child_.pid());
    std::function(events_.on_gone)(describe_end(status), status.signal != 0);
  });
}

void ContainerProcess::stop() { ::shutdown(control_.get(), SHUT_WR); }

void ContainerProcess::watch() {
  watch_.when_readable([this] {
    if (read_notices() && !ending_) watch();
    if (ending_ && !gone_) events_.on_over(describe_end({}), ending_->kind == Notice::Kind::stuck);
  });
}

/// Returns whether more may come.
bool ContainerProcess::read_notices() {
  Notice notice;
  bool output = false;
  ssize_t count = 0;
  while ((count = ::recv(control_.get(), &notice, sizeof notice, MSG_DONTWAIT)) > 0) {
    switch (notice.kind) {
      case Notice::Kind::started: events_.on_started(notice.pid); break;
      case Notice::Kind::output: output = true; break;
      case Notice::Kind::ended:
      case Notice::Kind::stuck:
        ending_ = notice;
        if (const std::string_view reason = notice.usage.cgroup_failure.data(); !reason.empty()) {
          log::warning("a container was limited through its process tree instead of a cgroup: {}", reason);
        }
        break;
    }
  }
  const bool open = count < 0 && errno == EAGAIN;
  if (output) events_.on_output();
  return open;
}

wire::ContainerExit ContainerProcess::describe_end(ExitStatus shepherd) const {
  wire::ContainerExit exit;
  const auto status = ending_ ? ExitStatus::from_wait(ending_->wait_status) : shepherd;
  exit.reason = status.signal != 0 ? Reason::SIGNALED : Reason::EXITED;
  exit.code = status.signal != 0 ? status.signal : status.code;
  exit.message = status.str();
  if (!ending_) {
    if (status.signal == 0) exit.reason = Reason::LAUNCH_FAILED;
    exit.message = "lost its supervising process, which " + exit.message;
    return exit;
  }
  const auto& usage = ending_->usage;
  exit.peak_memory_bytes = usage.peak_memory;
  exit.cpu_micros = usage.cpu_micros;
  if (!status.success() || usage.kill != Usage::Kill::none) {
    exit.stderr_tail.assign(ending_->stderr_tail.data(),
                            std::min<std::size_t>(ending_->tail_size, sizeof(Notice::stderr_tail)));
  }
  if (usage.kill != Usage::Kill::none) {
    describe_kill(usage, limits_, exit);
  } else if (usage.fork_refused && !status.success()) {
    exit.message += " after it was refused " + more_processes_than(limits_.processes);
  } else if (ending_->start_failure.step != StartFailure::Step::none) {
    describe_failure(ending_->start_failure, program_, exit);
  } else if (ending_->log_error != 0 && status.success()) {
    exit.code = 1;
    exit.message = system_error(ending_->log_error, "ran, but its node could not store its output").what();
  }
  return exit;
}

}  // namespace heddle::nm
