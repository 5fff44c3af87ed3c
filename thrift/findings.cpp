#include "thrift/findings.h"

#include "common/units.h"
#include "thrift/transport.h"

namespace heddle::rpc {
namespace {

wire::Finding unreachable(const std::string& node, const std::string& address, const Error& error) {
  const std::string_view reason = error.what();
  auto message = fmt::format("cannot reach {} ({})", node, reason);
  if (reason.find("clocks") != std::string_view::npos)
    return finding(node, "clock", message, "Set the clocks, and keep them set with NTP.");
  constexpr const char* rejoin = "on that node, set `address` in its node.yaml, or join with --address";
  if (error.code() != Code::unavailable || HostAndPort::parse(address).is_loopback()) {
    return finding(node, "address", message, fmt::format("That is the wrong address: {}.", rejoin));
  }
  return finding(node, "port", message,
                 fmt::format("Open TCP port {} in the firewalls between them. If the address is wrong: {}.",
                             HostAndPort::parse(address).port, rejoin));
}

}  // namespace

wire::Finding finding(std::string node, std::string kind, std::string message, std::string remedy) {
  wire::Finding found;
  found.node = std::move(node);
  found.kind = std::move(kind);
  found.message = std::move(message);
  found.remedy = std::move(remedy);
  return found;
}

void probe_node(EventLoop& loop, const wire::NodeAddress& node, const std::string& authority,
                const std::function<void(std::optional<wire::Finding>)>& done) {
  probe(loop, {node.address, node.name, authority}, [=, &loop](const std::optional<Error>& control) {
    if (control) return done(unreachable(node.name, node.address, *control));
    probe(loop, {node.shuffle_address, node.name, authority}, [=](const std::optional<Error>& shuffle) {
      done(shuffle ? std::optional(unreachable(node.name, node.shuffle_address, *shuffle)) : std::nullopt);
    });
  });
}

std::optional<wire::Finding> clock_finding(const std::string& host, Duration ahead, Duration doubt) {
  constexpr Duration tolerated = 2s;
  if (std::chrono::abs(ahead) <= tolerated + doubt) return std::nullopt;
  return finding(host, "clock",
                 fmt::format("the clock of {} is {} {} the ResourceManager's", host,
                             format_duration(std::chrono::abs(ahead)), ahead > 0s ? "ahead of" : "behind"),
                 "Keep the clocks set with NTP. Jobs do not depend on them, but files' times do, and certificates fail "
                 "past a day.");
}

}  // namespace heddle::rpc
