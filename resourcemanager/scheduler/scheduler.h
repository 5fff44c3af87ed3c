// Decides who gets which room. Pure: no socket, clock, lock or random source.
//
// Applications share the cluster by dominant resource fairness: the next container goes to the one whose largest
// share of any resource is smallest. Masters start in order of arrival, within a cap.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/ids.h"
#include "common/resources.h"

namespace heddle::scheduler {

struct NodeSpec {
  std::string name;
  std::string host;
  std::string rack;
  Resources capacity;
};

struct ApplicationSpec {
  ApplicationId id;
  Resources master_size;
  std::vector<Resources> container_sizes;  ///< Declared at submission.
};

/// As in master.thrift: absolute, and the total has no place.
struct Ask {
  std::int32_t priority = 0;
  Resources size;
  std::string place;
  std::int32_t count = 0;
};

struct Placement {
  ApplicationId application;
  std::string node;
  Resources size;
  std::int32_t priority = 0;
  std::string place;  ///< The host or rack of the ask that it met, if any.
  bool is_master = false;
};

class Scheduler {
 public:
  void add_node(const NodeSpec& spec);
  /// Release its placements first.
  void remove_node(const std::string& name);

  /// Why the application could never run on the nodes seen so far, if there are any.
  std::optional<std::string> refusal(const ApplicationSpec& spec) const;
  std::optional<std::string> refusal(const Resources& size) const;

  void add_application(const ApplicationSpec& spec);
  /// Release its placements first.
  void remove_application(const ApplicationId& id);
  void ask_for_master(const ApplicationId& id);
  void set_ask(const ApplicationId& id, const Ask& ask);
  void withdraw_asks(const ApplicationId& id);
  void release(const Placement& placement);

  /// One pass serves everything that has changed since the last.
  std::vector<Placement> schedule();

  const Resources& capacity() const { return capacity_; }
  const Resources& used() const { return used_; }
  const Resources& used_on(const std::string& node) const { return nodes_.at(node).used; }
  Resources used_by(const ApplicationId& id) const;
  /// The most that the application could hold now.
  Resources limit(const ApplicationId& id) const { return capacity_ - used_ + used_by(id); }
  /// The memory that lets every core run a task beside the masters.
  std::int64_t memory_per_core() const;

 private:
  struct Node {
    NodeSpec spec;
    Resources used;
    Resources masters;
  };
  struct Demand {
    std::int32_t priority;
    Resources size;
    std::int32_t count = 0;
    std::map<std::string, std::int32_t> places;
  };
  struct Application {
    ApplicationSpec spec;
    Resources used;
    bool wants_master = false;
    bool has_master = false;
    std::vector<Demand> demands;  ///< By priority.
  };

  void place_masters(std::vector<Placement>& placements);
  bool leaves_room_for_containers(const Application& starting, const Node& host) const;
  std::optional<Placement> place_container(Application& application);
  template <class Allowed>
  Node* emptiest_node(const Resources& size, Allowed allowed);
  void charge(const Placement& placement);

  std::map<std::string, Node> nodes_;
  std::map<std::string, Resources> ever_seen_;
  std::map<ApplicationId, Application> applications_;
  Resources capacity_;
  Resources used_;
  Resources masters_;
  bool changed_ = false;
};

}  // namespace heddle::scheduler
