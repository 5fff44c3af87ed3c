#include "appmaster/shell/task_output.h"

#include <unistd.h>

#include <array>

#include "common/task_marks.h"

namespace heddle::shell {

TaskOutput::Stream::Stream(EventLoop& loop, int to) : pipe(make_pipe()), watch(loop, pipe.read.get()), target(to) {
  ::fcntl(pipe.read.get(), F_SETFL, O_NONBLOCK);
}

TaskOutput::TaskOutput(EventLoop& loop)
    : nothing_("/dev/null", O_RDONLY), out_(loop, STDOUT_FILENO), err_(loop, STDERR_FILENO) {
  watch(out_);
  watch(err_);
}

std::vector<int> TaskOutput::begin(std::int64_t index) {
  index_ = index;
  // The pipes serve every task, and the last one may have left them non-blocking.
  for (const auto* stream : {&out_, &err_}) ::fcntl(stream->pipe.write.get(), F_SETFL, 0);
  return {nothing_.fd(), out_.pipe.write.get(), err_.pipe.write.get()};
}

void TaskOutput::drain() {
  for (const auto* stream : {&out_, &err_}) {
    while (copy_some(*stream)) {
    }
  }
}

void TaskOutput::abandon() {
  drain();
  if (std::exchange(marked_, false)) abandon_task_output();
}

std::string TaskOutput::end(bool failed) {
  drain();
  if (failed) mark();
  if (std::exchange(marked_, false)) end_task_output(failed);
  return std::exchange(tail_, {});
}

void TaskOutput::watch(Stream& stream) {
  stream.watch.when_readable([this, &stream] {
    copy_some(stream);
    watch(stream);
  });
}

/// Returns whether there was anything.
bool TaskOutput::copy_some(const Stream& stream) {
  static std::array<char, 65536> buffer;
  const auto count = ::read(stream.pipe.read.get(), buffer.data(), buffer.size());
  if (count <= 0) return false;
  const std::string_view bytes(buffer.data(), count);
  mark();
  write_all(stream.target, bytes, "the container's output");
  if (&stream == &err_) {
    tail_ += bytes;
    tail_.erase(0, tail_.size() - std::min(tail_.size(), tail_size));
  }
  return true;
}

void TaskOutput::mark() {
  if (!std::exchange(marked_, true)) begin_task_output(std::to_string(index_));
}

}  // namespace heddle::shell
