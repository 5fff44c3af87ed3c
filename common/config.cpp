#include "common/config.h"

#include "common/units.h"
#include "common/yaml.h"

namespace heddle {
namespace {

auto integer_in(std::int64_t least, std::int64_t most) {
  return [=](std::string_view text) { return parse_integer(text, least, most); };
}

void read_nodes(const Yaml& yaml, Config::Nodes& nodes) {
  yaml.expect_keys({"cpus", "memory", "timeout", "stop_grace"});
  yaml.read("cpus", nodes.millicores, parse_millicores);
  yaml.read("memory", nodes.memory, parse_memory);
  yaml.read("stop_grace", nodes.stop_grace, parse_duration);
  yaml.read("timeout", nodes.timeout, [](std::string_view text) {
    const auto timeout = parse_duration(text);
    if (timeout < 1s) throw Error(Code::invalid, "'{}' would lose healthy nodes. Give at least 1s.", text);
    return timeout;
  });
}

void read_applications(const Yaml& yaml, Config::Applications& applications) {
  yaml.expect_keys({"attempts", "history"});
  yaml.read("attempts", applications.attempts, integer_in(1, 99));
  yaml.read("history", applications.history, integer_in(1, 10'000'000));
}

}  // namespace

Config Config::parse(const std::string& text, const std::string& file) {
  const auto yaml = Yaml::parse(text, file);
  yaml.expect_keys({"nodes", "applications"});
  Config config;
  if (const auto nodes = yaml.find("nodes")) read_nodes(*nodes, config.nodes);
  if (const auto applications = yaml.find("applications")) read_applications(*applications, config.applications);
  return config;
}

}  // namespace heddle
