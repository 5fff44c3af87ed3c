#include "nodemanager/cache/unpacker.h"

#include <unistd.h>

#include <algorithm>

#include "common/archive.h"
#include "common/text.h"
#include "common/units.h"

namespace heddle::nm {
namespace {

constexpr int exit_bad_archive = 2;
/// Less than a pipe holds: it is read only after the process ends.
constexpr std::size_t max_complaint = 1000;

/// However small the cache is, an archive that is packed as tightly as real ones are can be used.
std::int64_t most_room(const Unpacker::Task& task) {
  return std::max({task.cache_size, 20 * task.packed.size(), 256 * mib});
}

Command command_for(const Unpacker::Task& task, const Fd& complaint) {
  auto command = own_command(unpack_command, {std::to_string(most_room(task))});
  command.directory = task.directory;
  command.descriptors = {task.packed.fd(), complaint.get(), -1, task.lock};
  command.ties = Command::Ties::own_group;
  command.user = task.user;
  return command;
}

}  // namespace

int run_unpacker(const std::vector<std::string>& arguments) {
  try {
    unpack_here(STDIN_FILENO, parse_integer(arguments.at(0), 0, INT64_MAX));
    return 0;
  } catch (const Error& error) {
    const bool too_large = error.code() == Code::limit;
    fmt::print("{:.{}}{}", error.what(), max_complaint,
               too_large ? ". If that is right, have nodes.cache_size raised." : "");
    return too_large || error.code() == Code::invalid ? exit_bad_archive : 1;
  }
}

Unpacker::Unpacker(EventLoop& loop, const Task& task, Workers::Done done)
    : child_(loop, command_for(task, complaint_.write)) {
  complaint_.write.reset();
  ::fcntl(complaint_.read.get(), F_SETFL, O_NONBLOCK);  // Its user may have given the pipe to another process.
  child_.when_exited([this, done = std::move(done)](ExitStatus status) {
    if (status.success()) return Workers::Done{done}({});
    std::string reason(5 * max_complaint, '\0');
    reason.resize(std::max<ssize_t>(::read(complaint_.read.get(), reason.data(), reason.size()), 0));
    Workers::Done{done}(Error(status.code == exit_bad_archive ? Code::invalid : Code::io, "{}",
                              reason.empty() ? "the unpacker " + status.str() : printable(reason)));
  });
}

}  // namespace heddle::nm
