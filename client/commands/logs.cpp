#include "client/logs/logs.h"

#include "appmaster/shell/indexes.h"
#include "client/cli.h"
#include "client/display.h"
#include "client/exit_codes.h"
#include "common/ids.h"
#include "common/text.h"

namespace heddle::client {
namespace {

/// As thrift/logs.thrift allows.
constexpr std::size_t max_task_names = 1000;

/// A name, or the indexes of a range such as 1-9:2.
Words names_in(std::string_view task) {
  const bool is_range = task.find_first_not_of("0123456789-:") == std::string_view::npos &&
                        task.find_first_of("-:") != std::string_view::npos;
  if (!is_range) return {std::string(task)};
  const auto indexes = shell::parse_indexes(task);
  if (indexes.size() > max_task_names) {
    throw Error(Code::invalid, "--task takes at most 1,000 tasks at a time. Give a smaller range, or --failed.");
  }
  Words names;
  for (const auto index : indexes) names.push_back(std::to_string(index));
  return names;
}

struct LogsCommand {
  std::string id = "last";
  LogView view;
  Words tasks;
  std::optional<int> tail;
  bool only_stdout = false;
  bool only_stderr = false;
  bool follow = false;
  bool json = false;

  void complete_filter() {
    auto& filter = view.filter;
    for (const auto& list : tasks) {
      for (const auto task : split(list, ',')) {
        if (trim(task).empty()) throw Error(Code::invalid, "--task needs a name, as in --task 17 or --task m_3,r_0.");
        for (auto& name : names_in(trim(task))) filter.tasks.push_back(std::move(name));
      }
    }
    if (only_stdout != only_stderr)
      filter.__set_stream(only_stdout ? wire::LogStream::STDOUT : wire::LogStream::STDERR);
    if (tail) filter.__set_tail(*tail);
  }

  /// Why there is nothing to show.
  std::string explain_none(const wire::ApplicationInfo& info) const {
    const auto& filter = view.filter;
    const char* yet = follow || has_ended(info) ? "" : " yet";
    if (!filter.tasks.empty() || !filter.container.empty() || filter.__isset.stream) {
      return fmt::format("No log of {} matches{}. A task that wrote nothing has none; --json lists those that exist.",
                         info.id, yet);
    }
    if (filter.failed) return fmt::format("No task of {} has failed and written something{}.", info.id, yet);
    return fmt::format("{} has written nothing{}.", info.id, yet);
  }

  int run(Cli& cli) {
    if (follow && json) throw Error(Code::invalid, "--json lists the logs that exist now. Leave out --follow.");
    complete_filter();
    // A container's id says whose it is.
    if (id.starts_with("container_")) {
      view.filter.container = id;
      id = ContainerId::parse(id).application.str();
    }
    const auto applications = open_applications(cli.cluster());
    const auto info = applications->get(id, 0);
    if (json) {
      list_logs_as_json(*applications, info.id, view.filter);
    } else if (!(follow ? follow_logs : show_logs)(*applications, info.id, view) && tail != 0) {
      say("{}\n", explain_none(info));
    }
    return exit_success;
  }
};

}  // namespace

void add_log_commands(Cli& cli) {
  auto& logs = cli.root().keep<LogsCommand>();
  cli.command(cli.root().command("app"), "logs", "Print what its tasks wrote",
              "heddle app logs last --failed --tail 20", [&] { return logs.run(cli); })
      .word("id", logs.id, "An application's or a container's id, or last (the default)", false)
      .flag("-f,--follow", logs.follow, "Go on printing lines as they come, until it ends")
      .flag("--failed", logs.view.filter.failed, "Only tasks that failed")
      .list("--task", logs.tasks, "NAME", "Only this task: an index, a range, a rank, m_3, an attempt's id, or master")
      .text("--container", logs.view.filter.container, "ID", "Only this container: its id, or its number")
      .flag("--stdout", logs.only_stdout, "Only standard output")
      .flag("--stderr", logs.only_stderr, "Only standard error")
      .parsed("--tail", logs.tail, integer_in(0, INT32_MAX), "N", "Only the last N lines of each log")
      .flag("--raw", logs.view.raw, "Leave out headings and tasks' names")
      .flag("--json", logs.json, "List the logs as JSON, without their text");
}

}  // namespace heddle::client
