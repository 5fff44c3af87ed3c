#include <unistd.h>

#include <algorithm>

#include "client/app_file.h"
#include "client/cli.h"
#include "client/display.h"
#include "client/exit_codes.h"
#include "client/passthrough.h"
#include "client/submission.h"
#include "common/text.h"

namespace heddle::client {
namespace {

struct SubmitCommand {
  SubmitOptions submit;
  std::string file;
  Words arguments;
};

/// Copies the output of some containers to ours.
class Outputs {
 public:
  explicit Outputs(Submission& submission) : submission_(submission) {}

  void follow(const std::string& container, const std::string& node) {
    if (container.empty()) return;
    for (const auto& [stream, fd] :
         {std::pair(wire::LogStream::STDOUT, STDOUT_FILENO), {wire::LogStream::STDERR, STDERR_FILENO}}) {
      streams_.try_emplace({container, fd}, submission_, stream, fd).first->second.follow(container, node);
    }
  }

  /// Waits for the rest, and returns why some is missing, if it is.
  std::optional<Error> finish() {
    submission_.cluster().loop().run_until(
        [&] { return std::ranges::all_of(streams_, [](const auto& entry) { return entry.second.done(); }); });
    for (const auto& [key, stream] : streams_) {
      if (stream.error()) return stream.error();
    }
    return std::nullopt;
  }

 private:
  Submission& submission_;
  std::map<std::pair<std::string, int>, Passthrough> streams_;
};

int follow(Submission& submission, const SubmitOptions& options) {
  if (options.detach) return submission.follow([](const auto&) {}), exit_success;
  Outputs outputs(submission);
  ProgressDisplay progress;
  auto info = submission.follow([&](const wire::ApplicationInfo& update) {
    if (!options.quiet) progress.show(update);
    // Its node knows nothing of a master that has only been granted.
    if (update.master_pid != 0 || has_ended(update)) outputs.follow(update.master_container_id, update.master_node);
  });
  progress.clear();
  const auto lost = outputs.finish();
  // The end of its stderr follows, which has just been shown.
  if (!lost && info.message.starts_with("its master ")) info.message = info.message.substr(0, info.message.find(":\n"));
  say("{}", summary(info, options.quiet));
  if (info.state != wire::ApplicationState::SUCCEEDED) return submission.interrupted_code().value_or(exit_job_failed);
  if (lost) say("heddle: some output is lost: {}\n", printable(lost->what()));
  return exit_success;
}

int submit(SubmitCommand command) {
  auto app = AppFile::read(command.file, command.arguments);
  if (command.submit.priority == 0) command.submit.priority = app.submission.priority;
  Submission submission(command.submit);
  app.submission.master.followed = !command.submit.detach;
  submission.submit(std::move(app.submission), app.shipment);
  return submission.attached() ? follow(submission, command.submit) : exit_success;
}

}  // namespace

void add_submit_command(Cli& cli) {
  auto& kept = cli.root().keep<SubmitCommand>();
  auto command = cli.command(cli.root(), "submit", "Run an ApplicationMaster of your own, or declared services",
                             "heddle submit app.yaml -- --samples 1000", [&] {
                               kept.submit = cli.submit_options();
                               return submit(kept);
                             });
  command.word("file", kept.file, "The application, in YAML. Words after -- are added to its command");
  cli.add_submit_options(command);
  command.intercept([&kept](Words& words) {
    const auto mark = std::ranges::find(words, "--");
    if (mark == words.end()) return;
    kept.arguments.assign(mark + 1, words.end());
    words.erase(mark, words.end());
  });
}

}  // namespace heddle::client
