// A scheduler with a virtual clock and obedient nodes, whose whole state is checked after every pass.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "resourcemanager/scheduler/scheduler.h"

namespace heddle::test {

/// These two throw std::logic_error. The first works every sum out again from the containers.
void audit(const scheduler::Scheduler& scheduler);
/// Ranks all tenants from scratch, by the published algorithm and in floating point, and requires `chosen` to be first.
void check_turn(const scheduler::Scheduler& scheduler, const scheduler::Demand& chosen, scheduler::Tags query);

class Rig {
 public:
  struct App {
    std::string name;
    scheduler::Application* handle = nullptr;
    std::deque<scheduler::Container*> tasks;  ///< Oldest first.
    scheduler::Container* master = nullptr;
    bool yields = false;
    /// By priority, with what is still wanted.
    std::map<std::int32_t, scheduler::Ask> asks;
    int killed = 0;
    int granted = 0;
  };

  explicit Rig(const std::string& config);

  void add_node(const scheduler::NodeSpec& spec);
  void lose_node(const std::string& name);
  App& add_app(const std::string& name, scheduler::ApplicationSpec spec);
  void remove_app(const std::string& name);
  void ask(App& app, const scheduler::Ask& ask);
  /// With `again`, the application asks for another like it.
  void end(scheduler::Container& container, bool again);
  /// Schedules until nothing more happens at this time.
  void pass();
  void wait(Duration time);

  scheduler::Scheduler scheduler;
  TimePoint now = TimePoint(1h);
  std::map<std::string, App> apps;
  std::map<std::string, scheduler::Node*> nodes;
  std::vector<std::string> order;  ///< Of grants.
  std::map<std::string, int> kills_on;
  std::set<std::string> owed;  ///< Applications that have had no grant since the last kill for their sake.
  int kills = 0;
  int yields = 0;
  int turns = 0;

 private:
  App& app_of(const scheduler::Container& container) { return apps.at(names_.at(container.application->id.sequence)); }

  std::vector<std::string> names_;
};

}  // namespace heddle::test
