#include "test/unit/scheduler_rig.h"

#include <stdexcept>

#include "common/config.h"

namespace heddle::test {

using namespace scheduler;

Rig::Rig(const std::string& config) : scheduler(Config::parse(config, "config").policy) {
  scheduler.on_turn = [this](const Demand& demand, Tags query) {
    ++turns;
    check_turn(scheduler, demand, query);
  };
}

void Rig::add_node(const NodeSpec& spec) { nodes[spec.name] = &scheduler.add_node(spec); }

void Rig::lose_node(const std::string& name) {
  Node& node = *nodes.extract(name).mapped();
  std::vector<Container*> lost;
  for (Container* container : node.containers) {
    if (container->state != Container::State::held) lost.push_back(container);
  }
  for (Container* container : lost) end(*container, true);
  scheduler.remove_node(node);
}

Rig::App& Rig::add_app(const std::string& name, ApplicationSpec spec) {
  spec.id.sequence = std::ssize(names_);
  names_.push_back(name);
  auto& app = apps[name] = {name, &scheduler.add_application(spec)};
  if (spec.master_size != Resources()) scheduler.ask_for_master(*app.handle);
  return app;
}

void Rig::remove_app(const std::string& name) {
  auto& app = apps.at(name);
  while (!app.tasks.empty()) end(*app.tasks.front(), false);
  if (app.master != nullptr) end(*app.master, false);
  scheduler.remove_application(*app.handle);
  apps.erase(name);
}

void Rig::ask(App& app, const Ask& ask) {
  if (ask.place.empty()) app.asks[ask.priority] = ask;
  scheduler.set_ask(*app.handle, ask);
}

void Rig::end(Container& container, bool again) {
  auto& app = app_of(container);
  const auto priority = static_cast<std::int32_t>(container.tag);
  const bool is_master = container.is_master;
  if (is_master) app.master = nullptr;
  std::erase(app.tasks, &container);
  scheduler.release(container);
  if (!again) return;
  if (is_master) return scheduler.ask_for_master(*app.handle);
  auto& wanted = app.asks.at(priority);
  ++wanted.count;
  scheduler.set_ask(*app.handle, wanted);
}

void Rig::pass() {
  for (int round = 0;; ++round) {
    if (round == 1000) throw std::logic_error("the scheduler does not settle");
    const auto decisions = scheduler.schedule(now);
    audit(scheduler);
    for (const auto& grant : decisions.grants) {
      auto& app = app_of(*grant.container);
      if (grant.container->node->closed) throw std::logic_error("a closed node got a container");
      grant.container->tag = grant.priority;
      order.push_back(app.name);
      owed.erase(app.name);
      if (grant.container->is_master) {
        app.master = grant.container;
        continue;
      }
      ++app.granted;
      app.tasks.push_back(grant.container);
      if (--app.asks.at(grant.priority).count < 0) throw std::logic_error("more was granted than asked for");
    }
    std::set<Container*> leaving(decisions.kills.begin(), decisions.kills.end());
    for (Container* victim : decisions.kills) {
      if (victim->is_master) throw std::logic_error("a master was killed");
      ++kills;
      if (victim->claim != nullptr) owed.insert(app_of(*victim->claim->slots.front()).name);
      ++kills_on[victim->node->name];
      ++app_of(*victim).killed;
    }
    std::vector<Container*> in_order = decisions.kills;
    for (Container* victim : decisions.yields) {
      ++yields;
      if (app_of(*victim).yields && leaving.insert(victim).second) in_order.push_back(victim);
    }
    for (Container* container : in_order) end(*container, true);
    if (leaving.empty() && scheduler.next_deadline() > now) return;
  }
}

void Rig::wait(Duration time) {
  pass();
  for (const auto until = now + time; now < until; pass()) now = std::min(until, scheduler.next_deadline());
}

}  // namespace heddle::test
