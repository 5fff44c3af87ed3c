// Runs the scripts in scenarios/. A line that starts with "==" begins a scenario, on an empty cluster. Then:
//
//   config YAML | reload YAML                  on one line
//   node NAME[*COUNT] SIZE [rack=R] [label=L]  a SIZE is any of cpus=N memory=M gpu=N
//   lose NODE
//   app NAME[*COUNT] [queue=Q] [user=U] [priority=P] [master=M] [needs=M] [yields]
//   ask APP COUNT SIZE [priority=P] [label=L] [gang] [revocable] [run=TIME] [at=PLACE]
//   end APP [COUNT] | remove APP | move APP QUEUE
//   churn ROUNDS [BATCH]                       ends the oldest containers of each application in turn
//   pass | wait TIME
//   expect APP=TASKS… [kills=N] [yields=N] [masters=N] [nodes_with_kills=N]
//   order APP… | why APP REASON | on APP NODE… | share QUEUE CORES | refused WORDS: (app | ask | reload) …
#include <sstream>

#include "common/config.h"
#include "common/text.h"
#include "common/units.h"
#include "test/unit/scheduler_rig.h"
#include "test/unit/support.h"
#include "thrift/enum_names.h"

namespace heddle::test {
namespace {

struct Line {
  explicit Line(const std::string& text) : rest(text.substr(std::min(text.find(' '), text.size()))) {
    std::istringstream in(text);
    for (std::string word; in >> word;) {
      const auto equals = word.find('=');
      if (equals == std::string::npos) words.push_back(word);
      options[word.substr(0, equals)] = equals == std::string::npos ? "" : word.substr(equals + 1);
    }
  }

  std::string get(const std::string& key, const std::string& usual = "") const {
    return options.contains(key) ? options.at(key) : usual;
  }
  int number(std::size_t at, int usual) const { return at < words.size() ? std::stoi(words[at]) : usual; }

  Resources size() const {
    Resources size{parse_millicores(get("cpus", "0")), parse_bytes(get("memory", "0"))};
    if (options.contains("gpu")) size.named["gpu"] = std::stoi(get("gpu"));
    return size;
  }

  std::vector<std::string> names() const {
    const auto star = words[1].find('*');
    if (star == std::string::npos) return {words[1]};
    std::vector<std::string> all;
    while (std::ssize(all) < std::stoi(words[1].substr(star + 1))) {
      all.push_back(words[1].substr(0, star) + std::to_string(all.size() + 1));
    }
    return all;
  }

  std::string rest;
  std::vector<std::string> words;
  std::map<std::string, std::string> options;
};

void add_apps(Rig& rig, const Line& line) {
  for (const auto& name : line.names()) {
    const auto queue = line.get("queue", "default") == "own" ? name : line.get("queue", "default");
    scheduler::ApplicationSpec spec{{},
                                    line.get("user", name),
                                    rig.scheduler.policy().leaf_named(queue).name,
                                    std::stoi(line.get("priority", "0")),
                                    {0, parse_bytes(line.get("master", "0"))}};
    if (line.options.contains("needs")) spec.container_sizes = {{0, parse_bytes(line.get("needs"))}};
    if (const auto reason = rig.scheduler.refusal(spec)) throw Error(Code::unsatisfiable, "{}", *reason);
    rig.add_app(name, spec).yields = line.options.contains("yields");
  }
}

void ask(Rig& rig, const Line& line) {
  auto& app = rig.apps.at(line.words[1]);
  scheduler::Ask ask{std::stoi(line.get("priority", "0")),
                     line.size(),
                     "",
                     line.number(2, 1),
                     line.get("label"),
                     line.options.contains("gang"),
                     line.options.contains("revocable"),
                     parse_duration(line.get("run", "0"))};
  if (const auto reason = rig.scheduler.refusal(*app.handle, ask)) throw Error(Code::unsatisfiable, "{}", *reason);
  rig.ask(app, ask);
  if (ask.place = line.get("at"); !ask.place.empty()) rig.ask(app, ask);
}

void expect(Rig& rig, const Line& line) {
  rig.pass();
  std::map<std::string, std::int64_t> actual = {
      {"kills", rig.kills}, {"yields", rig.yields}, {"nodes_with_kills", rig.kills_on.size()}, {"masters", 0}};
  for (const auto& [name, app] : rig.apps) {
    actual[name] = std::ssize(app.tasks);
    actual["masters"] += app.master != nullptr ? 1 : 0;
  }
  for (const auto& [name, value] : line.options) {
    INFO(name);
    if (!value.empty()) CHECK(actual.at(name) == std::stoi(value));
  }
}

void churn(Rig& rig, int rounds, int batch) {
  for (int ended = 0; rounds-- > 0;) {
    for (auto& [name, app] : rig.apps) {
      if (!app.tasks.empty()) rig.end(*app.tasks.front(), true);
      if (++ended % batch == 0) rig.pass();
    }
  }
}

void perform(std::optional<Rig>& cluster, const Line& line) {
  const auto& words = line.words;
  const auto& verb = words.front();
  if (verb == "config" || !cluster) cluster.emplace(verb == "config" ? line.rest : "");
  Rig& rig = *cluster;
  if (verb == "config") return;
  if (verb == "reload") return rig.scheduler.set_policy(Config::parse(line.rest, "reload").policy);
  if (verb == "lose") return rig.lose_node(words[1]);
  if (verb == "app") return add_apps(rig, line);
  if (verb == "ask") return ask(rig, line);
  if (verb == "remove") return rig.remove_app(words[1]);
  if (verb == "move") return rig.scheduler.move(*rig.apps.at(words[1]).handle, words[2], 0);
  if (verb == "churn") return churn(rig, line.number(1, 1), line.number(2, 1));
  if (verb == "wait") return rig.wait(parse_duration(words[1]));
  if (verb == "expect") return expect(rig, line);
  if (verb == "node") {
    for (const auto& name : line.names()) {
      rig.add_node({name, name, line.get("rack", "/rack"), line.size(), {line.get("label")}});
    }
    return;
  }
  if (verb == "end") {
    for (int i = 0; i < line.number(2, 1); ++i) rig.end(*rig.apps.at(words[1]).tasks.at(0), false);
    return;
  }
  if (verb == "refused") {
    const auto colon = line.rest.find(": ");
    const auto error = error_of([&] { perform(cluster, Line(line.rest.substr(colon + 2))); });
    CHECK(mentions(error, trim(line.rest.substr(0, colon))));
    return;
  }
  rig.pass();
  if (verb == "order") {
    CHECK(join(rig.order, " ") == trim(line.rest));
  } else if (verb == "why") {
    const auto waits = rig.scheduler.explain(*rig.apps.at(words[1]).handle, true);
    REQUIRE(!waits.empty());
    CHECK(to_lower(wire::name_in(wire::_WaitReason_VALUES_TO_NAMES, static_cast<int>(waits[0].reason))) == words[2]);
  } else if (verb == "on") {
    std::vector<std::string> nodes;
    for (const auto* task : rig.apps.at(words[1]).tasks) nodes.push_back(task->node->name);
    CHECK(nodes == std::vector(words.begin() + 2, words.end()));
  } else if (verb == "share") {
    const auto all = rig.scheduler.queue_status();
    const auto status = std::ranges::find(all, &rig.scheduler.tree().named(words[1]), &scheduler::QueueStatus::queue);
    CHECK(status->share[0] == parse_millicores(words[2]));
  } else {
    REQUIRE(verb == "pass");
  }
}

void run_scenarios(const std::string& name) {
  std::istringstream script(read_file(fmt::format("{}/{}.txt", HEDDLE_SCENARIOS, name)));
  std::optional<Rig> rig;
  std::string title;
  int number = 0;
  for (std::string text; ++number, std::getline(script, text);) {
    if (text.empty() || text.starts_with('#')) continue;
    if (text.starts_with("==")) {
      title = text;
      rig.reset();
      continue;
    }
    INFO(fmt::format("{}.txt, line {}: {}\n{}", name, number, text, title));
    REQUIRE_NOTHROW(perform(rig, Line(text)));
  }
}

}  // namespace

TEST_CASE("scenarios of fair sharing", "[scheduler]") { run_scenarios("fairness"); }
TEST_CASE("scenarios of caps, limits and refusals", "[scheduler]") { run_scenarios("limits"); }
TEST_CASE("scenarios of locality, holds, backfill and gangs", "[scheduler]") { run_scenarios("placement"); }
TEST_CASE("scenarios of preemption", "[scheduler]") { run_scenarios("preemption"); }

}  // namespace heddle::test
