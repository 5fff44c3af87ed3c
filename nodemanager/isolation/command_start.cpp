#include "nodemanager/isolation/command_start.h"

#include <linux/keyctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "common/c_strings.h"
#include "common/process.h"
#include "thrift/codec.h"

namespace heddle::nm {
namespace {

using Step = StartFailure::Step;

constexpr int report_fd = 3;

[[noreturn]] void give_up(Step step) {
  const StartFailure failure{step, errno};
  [[maybe_unused]] const auto written = ::write(report_fd, &failure, sizeof failure);
  ::_exit(127);
}

/// A daemon may be shielded from the kernel's memory kills. Its containers must not be.
void drop_oom_shield() {
  const Fd score(::open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC));
  char sign = 0;
  if (::read(score.get(), &sign, 1) == 1 && sign == '-' && ::write(score.get(), "0", 1) != 1) give_up(Step::set_up);
}

void become_user(const UnixAccount& user) {
  // Or the user could not open /dev/stdout and /dev/stderr.
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    if (::fchown(fd, user.uid, user.gid) != 0) give_up(Step::become_user);
  }
  // Whoever holds the daemon's keyring can read its keys, such as Kerberos tickets. Some sandboxes have no keyrings.
  ::syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr);
  if (!become(user)) give_up(Step::become_user);
}

void enter_folder(wire::LaunchSpec& spec) {
  if (spec.directory.empty() || ::chdir(spec.directory.c_str()) != 0) {
    spec.directory = spec.environment.at("HEDDLE_FILES_DIR");
    if (::chdir(spec.directory.c_str()) != 0) give_up(Step::enter_folder);
  }
  spec.environment["PWD"] = spec.directory;
}

void set_environment(const Environment& environment) {
  struct Table {
    std::vector<std::string> variables;
    std::vector<char*> pointers;
  };
  static auto* const table = new Table;  // Exit handlers may still read it.
  for (const auto& [name, value] : environment) table->variables.push_back(fmt::format("{}={}", name, value));
  table->pointers = c_strings(table->variables);
  environ = table->pointers.data();
}

[[noreturn]] void execute(const std::string& program, const std::vector<std::string>& arguments) {
  ::signal(SIGPIPE, SIG_DFL);
  ::execvp(program.c_str(), c_strings(arguments).data());
  give_up(Step::execute);
}

}  // namespace

int start_command(CommandStart start, const RunOwn& run_own) {
  ::setpgid(0, 0);
  if (::dup3(start.report.release(), report_fd, O_CLOEXEC) < 0) ::_exit(127);
  if (::dup2(start.out.release(), STDOUT_FILENO) < 0 || ::dup2(start.err.release(), STDERR_FILENO) < 0) {
    give_up(Step::set_up);
  }
  static_assert(launch_spec_fd == report_fd + 1);
  ::closefrom(launch_spec_fd + 1);
  // The daemon's folder may lie beneath one that the user cannot enter.
  if (::chdir("/") != 0) give_up(Step::set_up);
  drop_oom_shield();
  if (start.user.uid != ::geteuid()) become_user(start.user);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // A change of user clears it.
  ::umask(start.umask);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);

  auto spec = rpc::decode<wire::LaunchSpec>(read_all(Fd(launch_spec_fd).get(), "the container's command"));
  enter_folder(spec);
  set_environment(spec.environment);
  if (!spec.use_node_binary) {
    // Shipped files come first. The working directory may be the user's own, and is not searched for its own sake.
    const auto& name = spec.command.front();
    execute(find_program(name, spec.environment.at("HEDDLE_FILES_DIR")).value_or(name), spec.command);
  }
  if (spec.environment.contains("LD_PRELOAD")) {
    const auto own = own_command(spec.command.front(), {spec.command.begin() + 1, spec.command.end()});
    execute(own.program, own.arguments);
  }
  ::close(report_fd);
  // As an exec would: or its files in /proc stay root's, and its user can neither debug it nor get a core file.
  ::prctl(PR_SET_DUMPABLE, 1);
  return run_own(spec.command);
}

}  // namespace heddle::nm
