// Random clusters and events. The rig checks every turn against the oracle, and all accounts after every pass.
#include <random>

#include "common/config.h"
#include "common/process.h"
#include "common/text.h"
#include "common/units.h"
#include "test/unit/scheduler_rig.h"
#include "test/unit/support.h"

namespace heddle::test {
namespace {

/// Set HEDDLE_SEEDS for a longer run.
int seeds() { return to_number<int>(environment_variable("HEDDLE_SEEDS")).value_or(25); }

class Chaos {
 public:
  explicit Chaos(int seed) : random_(seed), rig(config()) {
    for (int i = 2 + pick(5); i > 0; --i) add_node();
  }

  int pick(int choices) { return static_cast<int>(random_() % choices); }

  void step() {
    const int choice = pick(100);
    if (choice < 12 || rig.apps.empty()) return add_app();
    auto& app = std::next(rig.apps.begin(), pick(static_cast<int>(rig.apps.size())))->second;
    if (choice < 45) return ask(app);
    if (choice < 72)
      return app.tasks.empty() ? void() : rig.end(*app.tasks[pick(static_cast<int>(app.tasks.size()))], pick(2) == 0);
    if (choice < 78) return rig.remove_app(std::string(app.name));
    if (choice < 81) return rig.scheduler.move(*app.handle, leaf(), pick(3));
    if (choice < 83) return rig.scheduler.set_policy(Config::parse(config(), "reload").policy);
    if (choice < 86) return add_node();
    if (choice < 88 && rig.nodes.size() > 1) return rig.lose_node(std::string(rig.nodes.begin()->first));
    if (choice < 91) {
      return rig.scheduler.set_open(*std::next(rig.nodes.begin(), pick(static_cast<int>(rig.nodes.size())))->second,
                                    pick(2) == 0);
    }
    rig.wait(pick(4000) * 1ms);
  }

 private:
  std::string maybe(const std::string& text) { return pick(3) == 0 ? text : ""; }

  std::string queue(const std::string& name, bool guaranteed, const std::string& children = "") {
    std::string text =
        fmt::format("{{name: {}, weight: {}", name, std::array{0.001, 1.0, 1.0, 1.0, 2.0, 3.0, 1000.0}[pick(7)]);
    if (guaranteed) text += fmt::format(", guarantee: {}%", 10 + pick(23));
    text += maybe(fmt::format(", cap: {}%", 40 + pick(60)));
    text += maybe(", order: fifo");
    text += maybe(maybe(", user_cap: {cpus: 6}"));
    text += maybe(maybe(", max_running: 2"));
    return text + (children.empty() ? "}" : ", queues: [" + children + "]}");
  }

  std::string config() {
    std::vector<std::string> top;
    for (const char* name : {"a", "b"}) {
      const bool guaranteed = pick(2) == 0;
      auto children = queue("x", guaranteed && pick(2) == 0);
      children += ", " + queue("y", false);
      top.push_back(queue(name, guaranteed, children));
    }
    top.push_back(queue("c", pick(2) == 0));
    const int grace = pick(4);
    return fmt::format("{{queues: [{}], preemption: {{grace: {}s}}, placement: {{strategy: {}}}}}", join(top, ", "),
                       grace, pick(2) == 0 ? "pack" : "spread");
  }

  std::string leaf() { return std::array{"a.x", "a.y", "b.x", "b.y", "c"}[pick(5)]; }

  void add_node() {
    const auto name = fmt::format("n{:03}", ++names_);
    Resources capacity{1000L * (4 + pick(9)), gib * (8 + pick(25))};
    if (pick(3) == 0) capacity.named["gpu"] = 1 + pick(4);
    rig.add_node({name, name, fmt::format("/r{}", pick(2)), capacity, {maybe("ssd")}, maybe(maybe("u0"))});
  }

  void add_app() {
    scheduler::ApplicationSpec spec{{}, fmt::format("u{}", pick(3)), leaf(), pick(4) / 3, {0, pick(2) * gib}};
    if (pick(2) == 0) spec.container_sizes = {{1000, 4 * gib}};
    auto& app = rig.add_app(fmt::format("app{:03}", ++names_), spec);
    app.yields = pick(3) == 0;
    ask(app);
  }

  void ask(Rig::App& app) {
    const int priority = pick(2);
    scheduler::Ask ask{priority, {1000L * (1 + pick(4)), gib * (1 + pick(8))}};
    if (pick(5) == 0) ask.size.named["gpu"] = 1;
    ask.label = maybe(maybe("ssd"));
    ask.gang = pick(8) == 0;
    ask.revocable = pick(3) == 0;
    ask.run_time = pick(6) == 0 ? 5s : 0s;
    if (app.asks.contains(priority)) ask = app.asks.at(priority);
    ask.count = pick(ask.gang ? 5 : 14);
    if (rig.scheduler.refusal(*app.handle, ask)) return;
    rig.ask(app, ask);
    ask.place = fmt::format("n{:03}", 1 + pick(6));
    if (pick(4) == 0) rig.ask(app, ask);
  }

  std::mt19937 random_;
  int names_ = 0;

 public:
  Rig rig;
};

}  // namespace

TEST_CASE("the incremental order and accounts agree with those worked out from scratch", "[scheduler]") {
  int turns = 0;
  int kills = 0;
  for (int seed = 1; seed <= seeds(); ++seed) {
    INFO("seed " << seed);
    Chaos chaos(seed);
    for (int step = 0; step < 120; ++step) {
      chaos.step();
      if (chaos.pick(2) == 0) chaos.rig.pass();
    }
    while (!chaos.rig.apps.empty()) chaos.rig.remove_app(std::string(chaos.rig.apps.begin()->first));
    chaos.rig.wait(1h);
    CHECK(chaos.rig.scheduler.tree().root().charged == scheduler::Vector());
    CHECK(chaos.rig.scheduler.next_deadline() == scheduler::never);
    turns += chaos.rig.turns;
    kills += chaos.rig.kills;
  }
  CHECK(turns > 40 * seeds());
  CHECK(kills > seeds());
}

TEST_CASE("with fixed demand, kills stop and each leads to a grant", "[scheduler]") {
  int kills = 0;
  for (int seed = 1; seed <= seeds(); ++seed) {
    INFO("seed " << seed);
    Chaos chaos(1'000'000 + seed);
    auto& rig = chaos.rig;
    for (int step = 0; step < 50; ++step) {
      chaos.step();
      if (chaos.pick(4) == 0) rig.pass();
    }
    rig.pass();
    rig.owed.clear();
    const int before = rig.kills;
    // Holds that have stalled try other nodes after a minute, which can set off more.
    rig.wait(100s);
    const int settled = rig.kills;
    rig.wait(15s);
    CHECK(rig.kills == settled);
    CHECK(rig.owed.empty());
    kills += settled - before;
  }
  CHECK(kills > seeds() / 2);
}

TEST_CASE("more shapes than there are tags are all placed", "[scheduler]") {
  Rig rig("");
  for (const char* name : {"n1", "n2"}) rig.add_node({name, name, "/rack", {1000, 200 * mib}});
  for (int i = 0; i < 90; ++i) {
    rig.ask(rig.add_app(fmt::format("app{}", i), {{}, "user", "default"}),
            {0, {1000 - 7 * i, (1 + 2 * i) * mib}, "", 1});
  }
  for (int round = 0; round < 90; ++round) {
    rig.pass();
    std::vector<std::string> served;
    for (const auto& [name, app] : rig.apps) {
      if (!app.tasks.empty()) served.push_back(name);
    }
    for (const auto& name : served) rig.remove_app(name);
  }
  CHECK(rig.apps.empty());
}

}  // namespace heddle::test
