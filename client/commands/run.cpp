#include <unistd.h>

#include <csignal>

#include "appmaster/shell/shell_master.h"
#include "client/cli.h"
#include "client/display.h"
#include "client/exit_codes.h"
#include "client/passthrough.h"
#include "client/submission.h"
#include "common/text.h"

namespace heddle::client {
namespace {

struct RunCommand {
  SubmitOptions submit;
  std::int64_t millicores = 1000;
  std::optional<std::int64_t> memory;
  int gpus = 0;
  std::string label;
  std::vector<std::string> files;
  std::vector<std::string> command;
};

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

}  // namespace

void add_run_commands(Cli& cli) {
  auto& run = cli.root().keep<RunCommand>();
  auto command = cli.command(cli.root(), "run",
                             "Run a command in a container, with no stdin, and pass on its output and exit code",
                             "heddle run --cpus 2 --memory 4G -- python3 fit.py", [&] {
                               if (run.command.empty())
                                 throw Error(Code::invalid, "give the command after --, as in: heddle run -- hostname");
                               run.submit = cli.submit_options();
                               return run_command(run);
                             });
  command.parsed("--cpus", run.millicores, parse_some_cores, "N", "Cores, such as 2 or 0.5 (default: 1)")
      .parsed("--memory", run.memory, parse_memory, "SIZE", "Default: those cores' share")
      .parsed("--gpus", run.gpus, integer_in(0, 1024), "N", "GPUs, named in $CUDA_VISIBLE_DEVICES")
      .text("--label", run.label, "NAME", "Run only on a node with this label")
      .list("--file", run.files, "PATH", "Ship a file or folder, and start where it is");
  cli.add_submit_options(command);
  // Everything after its options is the command's own, however it looks.
  command.intercept([command, &run](Words& words) {
    auto takes_value = command.spellings();
    std::size_t at = 0;
    while (at < words.size() && words[at].starts_with('-') && words[at] != "--") at += takes_value[words[at]] ? 2 : 1;
    if (at >= words.size()) return;
    run.command.assign(words.begin() + static_cast<std::ptrdiff_t>(at) + (words[at] == "--" ? 1 : 0), words.end());
    words.resize(at);
  });
}

}  // namespace heddle::client
