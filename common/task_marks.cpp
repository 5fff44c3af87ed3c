#include "common/task_marks.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "common/files.h"
#include "common/process.h"

namespace heddle {
namespace {

using task_marks::Kind;

void mark(Kind kind, std::string_view name = "") {
  static const auto nonce = environment_variable(task_marks::nonce_variable);
  if (nonce.empty()) return;
  // Copies, because a task may point the originals at a file of its own.
  static const std::array pipes{::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), ::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3)};
  std::fflush(stdout);
  std::fflush(stderr);
  const auto bytes = task_marks::encode(nonce, kind, name);
  for (const int pipe : pipes) {
    // A pipe takes so few bytes whole or not at all. A task may have left it non-blocking.
    while (::write(pipe, bytes.data(), bytes.size()) < 0 && (errno == EINTR || errno == EAGAIN)) {
      pollfd room{pipe, POLLOUT};
      ::poll(&room, 1, -1);
    }
  }
}

}  // namespace

void begin_task_output(std::string_view task) { mark(Kind::begin, task); }
void end_task_output(bool failed) { mark(failed ? Kind::failed : Kind::succeeded); }
void abandon_task_output() { mark(Kind::stopped); }

std::string task_marks::clean_name(std::string_view name) {
  std::string clean(name.substr(0, max_name));
  std::ranges::replace_if(clean, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return clean;
}

std::string task_marks::encode(std::string_view nonce, Kind kind, std::string_view name) {
  return lead + std::string(nonce) + static_cast<char>(kind) + clean_name(name) + '\n';
}

}  // namespace heddle
