#include "nodemanager/container_process.h"

#include <sys/socket.h>

#include <csignal>

namespace heddle::nm {
namespace {

using Reason = wire::ExitReason;

Pipe socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("cannot make a socket");
  return {Fd(ends[0]), Fd(ends[1])};
}

Command shepherd_of(const ShepherdOptions& options, Environment environment, std::string directory) {
  auto command = own_command(shepherd_command, options.to_arguments());
  command.environment = std::move(environment);
  command.directory = std::move(directory);
  command.ties = Command::Ties::own_session;
  return command;
}

/// What a shepherd that was killed has left behind. No other process can take a session's id while it has members.
void kill_session(pid_t session) {
  for (const auto& process : list_processes()) {
    if (process.session == session) ::kill(-process.group, SIGKILL);
  }
}

Command with_control(Command command, const Fd& socket) {
  static_assert(shepherd_control_fd == 3);
  command.descriptors = {-1, -1, -1, socket.get()};
  return command;
}

}  // namespace

ContainerProcess::ContainerProcess(EventLoop& loop, const ShepherdOptions& options, Environment environment,
                                   std::string directory, Events events)
    : ContainerProcess(loop, socket_pair(), shepherd_of(options, std::move(environment), std::move(directory)),
                       options.command.front(), std::move(events)) {}

ContainerProcess::ContainerProcess(EventLoop& loop, Pipe sockets, Command command, std::string program, Events events)
    : control_(std::move(sockets.read)),
      watch_(loop, control_.get()),
      child_(loop, with_control(std::move(command), sockets.write)),
      program_(std::move(program)),
      events_(std::move(events)) {
  watch();
  child_.when_exited([this](ExitStatus status) {
    read_notices();
    if (!ending_) kill_session(child_.pid());
    std::function(events_.on_ended)(describe_end(status));
  });
}

void ContainerProcess::stop() { ::shutdown(control_.get(), SHUT_WR); }

void ContainerProcess::watch() {
  watch_.when_readable([this] {
    if (read_notices()) watch();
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
      case Notice::Kind::ended: ending_ = notice; break;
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
  exit.peak_memory_bytes = ending_->peak_memory;
  exit.cpu_micros = ending_->cpu_micros;
  if (!status.success()) {
    exit.stderr_tail.assign(ending_->stderr_tail.data(),
                            std::min<std::size_t>(ending_->tail_size, sizeof(Notice::stderr_tail)));
  }
  if (ending_->exec_error != 0) {
    exit.reason = Reason::NOT_RUNNABLE;
    exit.code = ending_->exec_error == ENOENT ? 127 : 126;
    exit.message = system_error(ending_->exec_error, fmt::format("could not run '{}'", program_)).what();
  } else if (ending_->log_error != 0 && status.success()) {
    exit.code = 1;
    exit.message = system_error(ending_->log_error, "ran, but its node could not store its output").what();
  }
  return exit;
}

}  // namespace heddle::nm
