// `heddle cluster check`
#include <unistd.h>

#include <algorithm>
#include <list>

#include "client/cli.h"
#include "client/display.h"
#include "client/exit_codes.h"
#include "common/crypto.h"
#include "common/text.h"
#include "thrift/findings.h"
#include "wire/access.h"

namespace heddle::client {
namespace {

/// A node sees this file only if it sees the very folder, and not another of the same name.
class Marker {
 public:
  explicit Marker(const std::string& folder)
      : file_(fmt::format("{}/{}{}", absolute_path(folder), rpc::marker_prefix, to_hex(random_bytes(8))),
              O_WRONLY | O_CREAT | O_EXCL) {}
  Marker(const Marker&) = delete;
  Marker& operator=(const Marker&) = delete;
  ~Marker() { ::unlink(path().c_str()); }

  const std::string& path() const { return file_.path(); }

 private:
  File file_;
};

int check(const std::string& folder, Words paths, bool as_json) {
  const auto cluster = Cluster::in_directory(folder);
  if (paths.empty() && ::access(".", W_OK) == 0) paths = {"."};
  std::list<Marker> markers;
  wire::CheckRequest request;
  for (const auto& path : paths) request.markers.push_back(markers.emplace_back(path).path());
  auto result = cluster->call(wire::access_protocol::check_cluster, request, {poll_deadline}).response;
  if (auto skew = rpc::clock_finding("this host", std::chrono::milliseconds(wall_millis() - result.wall_millis), 1s)) {
    result.findings.emplace_back(std::move(*skew)).node.clear();
  }

  // One cause often shows on many nodes, so each remedy is given once.
  json::array all;
  std::map<std::string, std::string> by_remedy;
  for (const auto& found : result.findings) {
    all.push_back({{"node", json_text(found.node)},
                   {"kind", json_text(found.kind)},
                   {"message", json_text(found.message)},
                   {"remedy", json_text(found.remedy)}});
    by_remedy[printable(found.remedy)] += printable(fmt::format("[{}] {}", found.kind, found.message)) + "\n";
  }
  std::string text;
  for (const auto& [remedy, messages] : by_remedy) text += fmt::format("{}  To do: {}\n\n", messages, remedy);
  std::ranges::transform(paths, paths.begin(), absolute_path);
  text += fmt::format("Checked the addresses, ports, clocks, cgroups and disks of {}{}: {}.\n",
                      format_count(result.nodes, "node"),
                      paths.empty() ? "" : ", and whether they share " + printable(join(paths, ", ")),
                      all.empty() ? "all is well" : format_count(std::ssize(all), "problem"));
  as_json ? print_json({{"nodes", result.nodes}, {"findings", all}}) : print(text);
  return all.empty() ? exit_success : exit_job_failed;
}

}  // namespace

void add_check_command(Cli& cli) {
  auto& paths = cli.root().keep<Words>();
  auto& as_json = cli.root().keep<bool>();
  cli.daemon_command(cli.root().command("cluster"), "check",
                     "Find what is wrong with the cluster's set-up, and say what to do",
                     "heddle cluster check --path /data", [&] { return check(cli.required_cluster(), paths, as_json); })
      .list("--path", paths, "FOLDER", "One that every node should share (default: the current one)")
      .flag("--json", as_json, "Print JSON");
}

}  // namespace heddle::client
