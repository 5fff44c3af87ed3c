#include <unistd.h>

#include <csignal>

#include "appmaster/shell/shell_master.h"
#include "client/commands/commands.h"
#include "client/display.h"
#include "client/exit_codes.h"
#include "client/submission.h"
#include "common/text.h"

namespace heddle::client {
namespace {

/// Copies one of a container's output streams to one of ours, as it grows.
class Passthrough {
 public:
  Passthrough(Submission& submission, wire::LogStream::type stream, int fd) : submission_(submission), fd_(fd) {
    file_.stream = stream;
  }

  /// Does nothing for the container that it already follows.
  void follow(const std::string& container, const std::string& node) {
    if (container.empty() || container == file_.container_id) return;
    file_.container_id = container;
    file_.node = node;
    lifetime_.reset();
    done_ = false;
    read(0);
  }

  bool done() const { return done_; }
  const std::optional<Error>& error() const { return error_; }

 private:
  void read(std::int64_t offset) {
    auto request = log_request(file_, offset);
    request.wait_millis = poll_millis;
    submission_.cluster().client().call(wire::client_protocol::read_log, request, {poll_deadline},
                                        lifetime_.guard([this, offset](auto& result) {
                                          error_ = result.error;
                                          const auto& bytes = result.attachment.bytes;
                                          try {
                                            write_all(fd_, bytes, "the command's output");
                                          } catch (const Error& error) {
                                            // As for a local command, a reader that has gone ends it.
                                            if (errno != EPIPE) error_ = error;
                                            submission_.interrupt(SIGPIPE);
                                            result.response.ended = true;
                                          }
                                          done_ = error_ || result.response.ended;
                                          if (!done_) read(offset + std::ssize(bytes));
                                        }));
  }

  Submission& submission_;
  int fd_;
  wire::LogFile file_;
  bool done_ = true;
  std::optional<Error> error_;
  Lifetime lifetime_;
};

}  // namespace

int run_command(const RunCommand& command) {
  Shipment shipment;
  for (const auto& file : command.files) shipment.add_file(file);
  Submission submission(command.submit);
  shell::Task task{{command.millicores, command.memory.value_or(submission.default_memory(command.millicores))},
                   command.files.empty() ? absolute_path(".") : "",
                   command.command,
                   command.label};
  if (command.gpus > 0) task.size.named["gpu"] = command.gpus;
  wire::Submission sent;
  sent.name = base_name(command.command.front());
  sent.type = "SHELL";
  sent.master.use_node_binary = true;
  sent.master.command = task.to_arguments();
  sent.master.command.insert(sent.master.command.begin(), shell::master_command);
  sent.master_size = rpc::to_wire(builtin_master_size);
  sent.container_sizes = {rpc::to_wire(task.size)};
  sent.container_label = task.label;
  submission.submit(std::move(sent), shipment);
  if (!submission.attached()) return exit_success;

  Passthrough out(submission, wire::LogStream::STDOUT, STDOUT_FILENO);
  Passthrough err(submission, wire::LogStream::STDERR, STDERR_FILENO);
  std::string followed;
  const auto info = submission.follow([&](const wire::ApplicationInfo& update) {
    const auto report = report_of(update);
    if (command.submit.detach) return;
    if (const auto container = text_field(report, "container"); report.contains("notes") && container != followed) {
      std::fputs("heddle: the command was preempted, and has started again.\n", stderr);
    }
    followed = text_field(report, "container");
    for (auto* stream : {&out, &err}) stream->follow(text_field(report, "container"), text_field(report, "node"));
  });
  submission.cluster().loop().run_until([&] { return out.done() && err.done(); });

  const auto report = report_of(info);
  const auto* code = report.if_contains("exit_code");
  const int exit_code = code != nullptr && code->is_int64() ? static_cast<int>(code->get_int64()) : exit_job_failed;
  // A command that exits says for itself what went wrong.
  const bool spoke = code != nullptr && info.message.starts_with("the command exited");
  if (info.state != wire::ApplicationState::SUCCEEDED && !spoke && !submission.interrupted_code()) {
    say("heddle: {}\n", printable(info.message, true));
  }
  for (const auto* stream : {&out, &err}) {
    if (const auto& error = stream->error(); error && code != nullptr)
      throw error->within("some of the command's output is lost");
  }
  return submission.interrupted_code().value_or(exit_code);
}

}  // namespace heddle::client
