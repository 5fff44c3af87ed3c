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
#include "common/process_tree.h"
#include "common/text.h"

namespace heddle::nm {
namespace {

void tell(const Notice& notice, int flags = 0) {
  ::send(shepherd_control_fd, &notice, offsetof(Notice, stderr_tail) + notice.tail_size, MSG_NOSIGNAL | flags);
}

class Shepherd {
 public:
  Shepherd(const ShepherdOptions& options, pid_t command, const sigset_t& signals, Fd out, Fd err, Fd report)
      : grace_(options.grace),
        command_(command),
        signals_(::signalfd(-1, &signals, SFD_CLOEXEC)),
        report_(std::move(report)),
        log_(options.log, std::move(out), std::move(err), [] { tell({}, MSG_DONTWAIT); }) {}

  Notice watch() {
    while (!reap_orphans(command_)) wait_for_news();
    // The command is not reaped yet, so its id still names its group and no other.
    ::kill(-command_, SIGKILL);
    ::waitpid(command_, &ending_.wait_status, 0);
    end_descendants();
    if (report_) read_report();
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
  void read_report() {
    if (::read(report_.get(), &ending_.start_failure, sizeof(StartFailure)) <= 0)
      tell({Notice::Kind::started, command_});
    report_.reset();
  }

  void wait_for_news() {
    auto watched = log_.watched();
    watched.insert(watched.begin(),
                   {{signals_.get(), POLLIN}, {stopping_ ? -1 : shepherd_control_fd, POLLIN}, {report_.get(), POLLIN}});
    const auto until = std::min(kill_at_.value_or(TimePoint::max()), log_.deadline().value_or(TimePoint::max()));
    const auto timeout =
        until == TimePoint::max() ? -1 : std::max<std::int64_t>(to_millis(until - Clock::now()) + 1, 0);
    ::poll(watched.data(), watched.size(), static_cast<int>(timeout));
    if (kill_at_ && Clock::now() >= *kill_at_) {
      signal_command(SIGKILL);
      kill_at_.reset();
    }
    if (watched[2].revents != 0) read_report();
    log_.copy(std::span(watched).subspan(3));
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
  Fd report_;
  LogWriter log_;
  bool stopping_ = false;
  std::optional<TimePoint> kill_at_;
  Notice ending_{Notice::Kind::ended};
};

}  // namespace

std::vector<std::string> ShepherdOptions::to_arguments() const {
  std::vector<std::string> arguments = {label, log.encode()};
  for (const auto number : std::initializer_list<std::int64_t>{to_millis(grace), umask, user.uid, user.gid}) {
    arguments.push_back(std::to_string(number));
  }
  for (const auto group : user.groups) arguments.push_back(std::to_string(group));
  return arguments;
}

ShepherdOptions ShepherdOptions::from_arguments(const std::vector<std::string>& arguments) {
  std::size_t next = 2;
  const auto number = [&] {
    const auto value = next < arguments.size() ? to_number<std::int64_t>(arguments[next++]) : std::nullopt;
    if (!value) throw Error(Code::invalid, "only a NodeManager runs this command.");
    return *value;
  };
  ShepherdOptions options;
  options.grace = std::chrono::milliseconds(number());
  options.umask = static_cast<mode_t>(number());
  options.user.uid = static_cast<uid_t>(number());
  options.user.gid = static_cast<gid_t>(number());
  while (next < arguments.size()) options.user.groups.push_back(static_cast<gid_t>(number()));
  options.label = arguments[0];
  options.log = LogOptions::decode(arguments[1]);
  return options;
}

int run_shepherd(const ShepherdOptions& options, const RunOwn& run_own) {
  ::prctl(PR_SET_NAME, "heddle");
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("cannot adopt the container's orphans");
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) ::sigaddset(&signals, number);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);

  auto out = make_pipe();
  auto err = make_pipe();
  auto report = make_pipe();
  const pid_t command = ::fork();
  if (command < 0) throw_errno("cannot start a process");
  if (command == 0) {
    for (auto* pipe : {&out, &err, &report}) pipe->read.reset();
    return start_command(
        {options.user, options.umask, std::move(out.write), std::move(err.write), std::move(report.write)}, run_own);
  }
  ::close(launch_spec_fd);
  for (auto* pipe : {&out, &err, &report}) pipe->write.reset();
  tell(Shepherd(options, command, signals, std::move(out.read), std::move(err.read), std::move(report.read)).watch());
  return 0;
}

}  // namespace heddle::nm
