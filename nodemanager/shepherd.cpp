#include "nodemanager/shepherd.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstddef>
#include <optional>

#include "common/error.h"
#include "common/files.h"
#include "common/process.h"
#include "common/text.h"

namespace heddle::nm {
namespace {

void tell(const Notice& notice, int flags = 0) {
  ::send(shepherd_control_fd, &notice, offsetof(Notice, stderr_tail) + notice.tail_size, MSG_NOSIGNAL | flags);
}

/// Only this process can reap its children, so their ids cannot pass to another process before the signal lands.
void kill_children() {
  for (const auto& process : list_processes()) {
    if (process.parent == ::getpid()) ::kill(process.pid, SIGKILL);
  }
}

class Shepherd {
 public:
  Shepherd(const ShepherdOptions& options, pid_t command, const sigset_t& signals, Fd out, Fd err)
      : grace_(options.grace),
        command_(command),
        signals_(::signalfd(-1, &signals, SFD_CLOEXEC)),
        log_(options.log, std::move(out), std::move(err), [] { tell({}, MSG_DONTWAIT); }) {}

  Notice watch() {
    while (!command_has_ended()) wait_for_news();
    // The command is not reaped yet, so its id still names its group and no other.
    ::kill(-command_, SIGKILL);
    ::waitpid(command_, &ending_.wait_status, 0);
    for (pid_t reaped = 0; (reaped = ::waitpid(-1, nullptr, WNOHANG)) >= 0;) {
      if (reaped > 0) continue;
      kill_children();
      ::waitpid(-1, nullptr, 0);
    }
    log_.finish();
    ending_.log_error = log_.error();
    rusage usage{};
    ::getrusage(RUSAGE_CHILDREN, &usage);
    ending_.peak_memory = std::int64_t{usage.ru_maxrss} * 1024;
    ending_.cpu_micros =
        (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1'000'000 + usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
    ending_.tail_size = log_.stderr_tail().copy(ending_.stderr_tail.data(), ending_.stderr_tail.size());
    return ending_;
  }

 private:
  /// Also reaps the orphans that have ended.
  bool command_has_ended() const {
    while (true) {
      siginfo_t child{};
      if (::waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) != 0 || child.si_pid == 0) return false;
      if (child.si_pid == command_) return true;
      ::waitpid(child.si_pid, nullptr, 0);
    }
  }

  void wait_for_news() {
    auto watched = log_.watched();
    watched.insert(watched.begin(), {{signals_.get(), POLLIN}, {stopping_ ? -1 : shepherd_control_fd, POLLIN}});
    const auto until = std::min(kill_at_.value_or(TimePoint::max()), log_.deadline().value_or(TimePoint::max()));
    const auto timeout =
        until == TimePoint::max() ? -1 : std::max<std::int64_t>(to_millis(until - Clock::now()) + 1, 0);
    ::poll(watched.data(), watched.size(), static_cast<int>(timeout));
    if (kill_at_ && Clock::now() >= *kill_at_) {
      signal_command(SIGKILL);
      kill_at_.reset();
    }
    log_.copy(std::span(watched).subspan(2));
    signalfd_siginfo signal{};
    const bool told =
        watched[0].revents != 0 && ::read(signals_.get(), &signal, sizeof signal) > 0 && signal.ssi_signo != SIGCHLD;
    if ((told || watched[1].revents != 0) && !std::exchange(stopping_, true)) {
      signal_command(SIGTERM);
      signal_command(SIGCONT);
      kill_at_ = Clock::now() + grace_;
    }
  }

  void signal_command(int number) const {
    ::kill(-command_, number);
    if (::getpgid(command_) != command_) ::kill(command_, number);
  }

  Duration grace_;
  pid_t command_;
  Fd signals_;
  LogWriter log_;
  bool stopping_ = false;
  std::optional<TimePoint> kill_at_;
  Notice ending_{Notice::Kind::ended};
};

/// Returns only on failure, with the reason.
int execute(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const auto& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  const auto& name = command.front();
  // Shipped files come first. The working directory may be the user's own, and is not searched for its own sake.
  const auto shipped = find_program(name, environment_variable("HEDDLE_FILES_DIR"));
  ::execvp(shipped.value_or(name).c_str(), arguments.data());
  return errno;
}

}  // namespace

std::vector<std::string> ShepherdOptions::to_arguments() const {
  std::vector<std::string> arguments = {log.encode(), std::to_string(to_millis(grace)),
                                        use_own_binary ? "heddle" : "exec"};
  arguments.insert(arguments.end(), command.begin(), command.end());
  return arguments;
}

ShepherdOptions ShepherdOptions::from_arguments(const std::vector<std::string>& arguments) {
  if (arguments.size() < 4) throw Error(Code::invalid, "only a NodeManager runs this command.");
  return {LogOptions::decode(arguments[0]),
          std::chrono::milliseconds(to_number<std::int64_t>(arguments[1]).value_or(0)),
          arguments[2] == "heddle",
          {arguments.begin() + 3, arguments.end()}};
}

int run_shepherd(const ShepherdOptions& options, const std::function<int(const std::vector<std::string>&)>& run_own) {
  ::prctl(PR_SET_NAME, "heddle");
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("cannot adopt the container's orphans");
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) ::sigaddset(&signals, number);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);

  auto out = make_pipe();
  auto err = make_pipe();
  auto exec_result = make_pipe();
  const pid_t command = ::fork();
  if (command < 0) throw_errno("cannot start a process");
  if (command == 0) {
    ::setpgid(0, 0);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(out.write.get(), STDOUT_FILENO);
    ::dup2(err.write.get(), STDERR_FILENO);
    ::close(shepherd_control_fd);
    ::sigprocmask(SIG_UNBLOCK, &signals, nullptr);
    if (options.use_own_binary) {
      for (auto* pipe : {&out, &err, &exec_result}) *pipe = {};
      return run_own(options.command);
    }
    ::signal(SIGPIPE, SIG_DFL);
    const int error = execute(options.command);
    write_all(exec_result.write.get(), {reinterpret_cast<const char*>(&error), sizeof error}, "a pipe");
    ::_exit(127);
  }
  for (auto* pipe : {&out, &err, &exec_result}) pipe->write.reset();
  int exec_error = 0;
  if (::read(exec_result.read.get(), &exec_error, sizeof exec_error) <= 0) tell({Notice::Kind::started, command});

  auto ending = Shepherd(options, command, signals, std::move(out.read), std::move(err.read)).watch();
  ending.exec_error = exec_error;
  tell(ending);
  return 0;
}

}  // namespace heddle::nm
