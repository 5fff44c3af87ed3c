#include <unistd.h>

#include "client/applications.h"
#include "client/commands/commands.h"
#include "client/display.h"
#include "client/exit_codes.h"
#include "client/history.h"
#include "common/machine.h"
#include "common/process.h"
#include "common/text.h"
#include "common/units.h"
#include "thrift/enum_names.h"

namespace heddle::client {
namespace {

wire::ApplicationInfo wait_for_end(Applications& applications, wire::ApplicationInfo info, bool quiet) {
  for (ProgressDisplay progress; !has_ended(info); info = applications.get(info.id, info.version)) {
    if (!quiet) progress.show(info);
  }
  if (info.state != wire::ApplicationState::SUCCEEDED) remove_work_folder(info);
  return info;
}

template <class Item>
int print_all(const std::vector<Item>& items) {
  json::array all;
  for (const auto& item : items) all.push_back(to_json(item));
  print_json(all);
  return exit_success;
}

/// The node that an embedded cluster would have.
wire::NodeInfo this_machine() {
  wire::NodeInfo info;
  info.node.name = embedded_node;
  info.node.host = host_name();
  info.capacity = rpc::to_wire(machine_resources());
  return info;
}

}  // namespace

int list_applications(const QueryCommand& command) {
  const auto infos = open_applications(command.cluster)->list(command.running, command.limit);
  if (command.json) return print_all(infos);
  std::vector<std::vector<std::string>> rows = {
      {"ID", "NAME", "USER", "QUEUE", "STATE", "PROGRESS", "TIME", "MESSAGE"}};
  for (const auto& info : infos) {
    constexpr std::size_t longest = 120;
    rows.push_back({info.id, info.name, info.user, info.queue, state_name(info),
                    fmt::format("{}%", static_cast<int>(100 * info.report.progress)), elapsed(info),
                    info.message.substr(0, std::min(info.message.find('\n'), longest))});
  }
  print(table(rows));
  return exit_success;
}

int show_application(const QueryCommand& command) {
  const auto info = open_applications(command.cluster)->get(command.id, 0);
  command.json ? print_json(to_json(info)) : print(describe(info));
  return exit_success;
}

int wait_for_application(const QueryCommand& command) {
  const auto applications = open_applications(command.cluster);
  const auto info = wait_for_end(*applications, applications->get(command.id, 0), command.quiet);
  say("{}", summary(info, command.quiet || command.json));
  if (const auto token = text_field(report_of(info), "replay"); !token.empty()) {
    say("To run that task alone on this machine, add this to the job's command: --replay {}\n",
        shell_quote(printable(token)));
  }
  const bool succeeded = info.state == wire::ApplicationState::SUCCEEDED;
  command.json ? print_json(to_json(info)) : print(succeeded ? text_field(report_of(info), "printed") : "");
  return succeeded ? exit_success : exit_job_failed;
}

int show_logs(const QueryCommand& command) {
  const auto applications = open_applications(command.cluster);
  copy_logs(*applications, applications->get(command.id, 0).id, STDOUT_FILENO);
  return exit_success;
}

int kill_application(const QueryCommand& command) {
  const auto applications = open_applications(command.cluster);
  const auto info = wait_for_end(*applications, applications->kill(command.id), true);
  const bool killed = info.state == wire::ApplicationState::KILLED;
  say("{} {}.\n", info.id, killed ? "was killed" : "had already " + to_lower(state_name(info)));
  return exit_success;
}

int list_nodes(const QueryCommand& command) {
  const auto nodes =
      command.cluster.empty() ? std::vector{this_machine()} : Cluster::in_directory(command.cluster)->nodes();
  if (command.json) return print_all(nodes);
  std::vector<std::vector<std::string>> rows = {{"NODE", "HOST", "STATE", "CORES", "MEMORY", "CONTAINERS"}};
  for (const auto& node : nodes) {
    rows.push_back(
        {node.node.name, node.node.host, wire::name_of(node.state),
         fmt::format("{} / {}", static_cast<double>(node.used.millicores) / 1000,
                     static_cast<double>(node.capacity.millicores) / 1000),
         fmt::format("{} / {}", format_bytes(node.used.memory_bytes), format_bytes(node.capacity.memory_bytes)),
         std::to_string(node.containers)});
  }
  print(table(rows));
  return exit_success;
}

}  // namespace heddle::client
