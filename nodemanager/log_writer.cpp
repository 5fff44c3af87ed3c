#include "nodemanager/log_writer.h"

#include <unistd.h>

#include "common/error.h"

namespace heddle::nm {

LogWriter::LogWriter(const LogOptions& options, Fd out, Fd err, std::function<void()> on_output)
    : outputs_{Output{std::move(out), options.prefix + ".stdout"}, Output{std::move(err), options.prefix + ".stderr"}},
      on_output_(std::move(on_output)) {
  for (const auto& output : outputs_) ::fcntl(output.pipe.get(), F_SETFL, O_NONBLOCK);
}

std::vector<pollfd> LogWriter::watched() const {
  return {{outputs_[0].pipe.get(), POLLIN}, {outputs_[1].pipe.get(), POLLIN}};
}

void LogWriter::copy(std::span<const pollfd> polled) {
  if (polled[0].revents != 0) copy_some(outputs_[0]);
  if (polled[1].revents != 0) copy_some(outputs_[1]);
}

void LogWriter::finish() {
  for (auto& output : outputs_) {
    while (copy_some(output)) {
    }
  }
}

/// Returns whether there was anything.
bool LogWriter::copy_some(Output& output) {
  if (!output.pipe) return false;
  static std::array<char, 65536> buffer;
  const auto count = ::read(output.pipe.get(), buffer.data(), buffer.size());
  if (count == 0) output.pipe.reset();
  if (count <= 0) return false;
  const std::string_view bytes(buffer.data(), count);
  output.tail += bytes;
  output.tail.erase(0, output.tail.size() - std::min(output.tail.size(), tail_size));
  if (error_ != 0) return true;
  try {
    if (!output.file) {
      make_directory(parent_path(output.path));
      output.file = File(output.path, O_WRONLY | O_CREAT | O_EXCL);
    }
    output.file.write(bytes);
    on_output_();
  } catch (const Error&) {
    error_ = errno;
  }
  return true;
}

}  // namespace heddle::nm
