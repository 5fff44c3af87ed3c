#include "client/cli.h"
#include "client/display.h"
#include "client/exit_codes.h"
#include "client/history.h"
#include "common/machine.h"
#include "common/process.h"
#include "thrift/enum_names.h"

namespace heddle::client {
namespace {

/// The node that an embedded cluster would have.
wire::NodeInfo this_machine() {
  wire::NodeInfo info;
  info.node.name = embedded_node;
  info.node.host = host_name();
  info.capacity = rpc::to_wire(machine_resources());
  return info;
}

int list_nodes(const std::string& cluster, bool as_json) {
  const auto nodes = cluster.empty() ? std::vector{this_machine()} : Cluster::in_directory(cluster)->nodes();
  if (as_json) return print_json_list(nodes), exit_success;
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

}  // namespace

void add_node_commands(Cli& cli) {
  auto& as_json = cli.root().keep<bool>();
  cli.command(cli.root().command("node", "List nodes"), "list", "List nodes and what is used of each",
              "heddle node list", [&] { return list_nodes(cli.cluster(), as_json); })
      .flag("--json", as_json, "Print JSON");
}

}  // namespace heddle::client
