#include "resourcemanager/scheduler/scheduler.h"

#include <algorithm>
#include <set>

#include "common/error.h"
#include "common/units.h"

namespace heddle::scheduler {
namespace {

/// Masters may hold one part in this many of the cluster; the first is always let in.
constexpr std::int64_t master_share = 10;
constexpr std::int64_t least_master_room = 64 * mib;

/// A fraction, compared exactly.
struct Share {
  std::int64_t used = 0;
  std::int64_t total = 1;

  std::weak_ordering operator<=>(const Share& other) const {
    return static_cast<__int128>(used) * other.total <=> static_cast<__int128>(other.used) * total;
  }
};

Share dominant_share(const Resources& used, const Resources& total) {
  Share largest;
  const auto consider = [&](std::int64_t part, std::int64_t whole) {
    if (whole > 0) largest = std::max(largest, Share{part, whole});
  };
  consider(used.millicores, total.millicores);
  consider(used.memory, total.memory);
  for (const auto& [name, amount] : used.named) consider(amount, total.named.at(name));
  return largest;
}

}  // namespace

void Scheduler::add_node(const NodeSpec& spec) {
  HEDDLE_CHECK(nodes_.emplace(spec.name, Node{spec}).second);
  ever_seen_[spec.name] = spec.capacity;
  capacity_ += spec.capacity;
  changed_ = true;
}

void Scheduler::remove_node(const std::string& name) {
  const auto node = nodes_.extract(name);
  HEDDLE_CHECK(node.mapped().used == Resources());
  capacity_ -= node.mapped().spec.capacity;
}

std::optional<std::string> Scheduler::refusal(const Resources& size) const {
  const Resources* largest = nullptr;
  for (const auto& [name, capacity] : ever_seen_) {
    if (size.fits_in(capacity)) return std::nullopt;
    if (largest == nullptr || dominant_share({size.millicores, size.memory}, capacity) <
                                  dominant_share({size.millicores, size.memory}, *largest)) {
      largest = &capacity;
    }
  }
  if (largest == nullptr) return std::nullopt;
  return fmt::format("no node can fit a container of {}: the nearest has {}. Ask for less.", size.str(),
                     largest->str());
}

std::optional<std::string> Scheduler::refusal(const ApplicationSpec& spec) const {
  if (auto reason = refusal(spec.master_size)) return reason;
  for (const auto& size : spec.container_sizes) {
    if (auto reason = refusal(size)) return reason;
    const auto fitting = [&](const Resources& need) {
      return std::ranges::count_if(ever_seen_, [&](const auto& node) { return need.fits_in(node.second); });
    };
    const auto either = std::ranges::count_if(ever_seen_, [&](const auto& node) {
      return size.fits_in(node.second) || spec.master_size.fits_in(node.second);
    });
    if (either == 1 && fitting(size + spec.master_size) == 0) {
      return fmt::format("no node can fit a container of {} beside the job's master, which takes {}. Ask for less.",
                         size.str(), spec.master_size.str());
    }
  }
  return std::nullopt;
}

void Scheduler::add_application(const ApplicationSpec& spec) {
  HEDDLE_CHECK(applications_.emplace(spec.id, Application{spec}).second);
}

void Scheduler::remove_application(const ApplicationId& id) {
  HEDDLE_CHECK(applications_.extract(id).mapped().used == Resources());
  changed_ = true;
}

void Scheduler::ask_for_master(const ApplicationId& id) {
  applications_.at(id).wants_master = true;
  changed_ = true;
}

void Scheduler::set_ask(const ApplicationId& id, const Ask& ask) {
  auto& demands = applications_.at(id).demands;
  auto demand = std::ranges::find_if(
      demands, [&](const Demand& known) { return known.priority == ask.priority && known.size == ask.size; });
  if (demand == demands.end()) {
    demand = demands.insert(std::ranges::upper_bound(demands, ask.priority, {}, &Demand::priority),
                            {ask.priority, ask.size});
  }
  if (ask.place.empty()) {
    demand->count = ask.count;
  } else if (ask.count > 0) {
    demand->places[ask.place] = ask.count;
  } else {
    demand->places.erase(ask.place);
  }
  if (demand->count == 0 && demand->places.empty()) demands.erase(demand);
  changed_ = true;
}

void Scheduler::withdraw_asks(const ApplicationId& id) {
  auto& application = applications_.at(id);
  application.demands.clear();
  application.wants_master = false;
}

void Scheduler::charge(const Placement& placement) {
  auto& application = applications_.at(placement.application);
  auto& node = nodes_.at(placement.node);
  for (auto* total : {&used_, &application.used, &node.used}) *total += placement.size;
  if (!placement.is_master) return;
  for (auto* total : {&masters_, &node.masters}) *total += placement.size;
  application.has_master = true;
  application.wants_master = false;
}

void Scheduler::release(const Placement& placement) {
  auto& application = applications_.at(placement.application);
  auto& node = nodes_.at(placement.node);
  changed_ = true;
  for (auto* total : {&used_, &application.used, &node.used}) *total -= placement.size;
  if (!placement.is_master) return;
  for (auto* total : {&masters_, &node.masters}) *total -= placement.size;
  application.has_master = false;
}

Resources Scheduler::used_by(const ApplicationId& id) const {
  const auto application = applications_.find(id);
  return application == applications_.end() ? Resources() : application->second.used;
}

std::int64_t Scheduler::memory_per_core() const {
  std::optional<std::int64_t> least;
  for (const auto& [name, node] : nodes_) {
    const auto& capacity = node.spec.capacity;
    const auto for_tasks = capacity.memory - std::max(capacity.memory / master_share, least_master_room);
    if (const auto cores = capacity.millicores / 1000; cores > 0 && for_tasks > 0) {
      least = std::min(least.value_or(for_tasks), for_tasks / cores);
    }
  }
  return least.value_or(0) / mib * mib;
}

template <class Allowed>
Scheduler::Node* Scheduler::emptiest_node(const Resources& size, Allowed allowed) {
  Node* best = nullptr;
  Share best_share;
  for (auto& [name, node] : nodes_) {
    if (!size.fits_in(node.spec.capacity - node.used)) continue;
    const auto share = dominant_share(node.used, node.spec.capacity);
    if ((best == nullptr || share < best_share) && allowed(node)) {
      best = &node;
      best_share = share;
    }
  }
  return best;
}

/// Masters wait for their containers, so they must never hold the only room that those could have.
bool Scheduler::leaves_room_for_containers(const Application& starting, const Node& host) const {
  const auto has_room = [&](const Resources& size) {
    return std::ranges::any_of(nodes_, [&](const auto& entry) {
      const Node& node = entry.second;
      return (&node == &host ? size + starting.spec.master_size : size).fits_in(node.spec.capacity - node.masters);
    });
  };
  return std::ranges::all_of(applications_, [&](const auto& entry) {
    const Application& application = entry.second;
    return (!application.has_master && &application != &starting) ||
           std::ranges::all_of(application.spec.container_sizes, has_room);
  });
}

void Scheduler::place_masters(std::vector<Placement>& placements) {
  for (auto& [id, application] : applications_) {
    if (!application.wants_master) continue;
    const auto& size = application.spec.master_size;
    const Resources after = masters_ + size;
    if (masters_ != Resources() &&
        dominant_share({after.millicores, after.memory}, capacity_) > Share{1, master_share}) {
      return;
    }
    const auto& starting = application;
    const Node* node =
        emptiest_node(size, [&](const Node& host) { return leaves_room_for_containers(starting, host); });
    if (node != nullptr) charge(placements.emplace_back(Placement{id, node->spec.name, size, 0, "", true}));
  }
}

std::optional<Placement> Scheduler::place_container(Application& application) {
  for (auto demand = application.demands.begin(); demand != application.demands.end(); ++demand) {
    if (demand->count == 0) continue;
    Node* node = nullptr;
    std::string place;
    for (const auto level : {&NodeSpec::host, &NodeSpec::rack}) {
      if (node != nullptr || demand->places.empty()) break;
      node = emptiest_node(demand->size, [&](const Node& host) { return demand->places.contains(host.spec.*level); });
      if (node != nullptr) place = node->spec.*level;
    }
    if (node == nullptr) node = emptiest_node(demand->size, [](const Node&) { return true; });
    if (node == nullptr) continue;
    Placement placement{application.spec.id, node->spec.name, demand->size, demand->priority, place};
    if (!place.empty() && --demand->places[place] == 0) demand->places.erase(place);
    if (--demand->count == 0 && demand->places.empty()) application.demands.erase(demand);
    return placement;
  }
  return std::nullopt;
}

std::vector<Placement> Scheduler::schedule() {
  std::vector<Placement> placements;
  if (!std::exchange(changed_, false)) return placements;
  place_masters(placements);
  std::set<std::pair<Share, ApplicationId>> turns;
  for (const auto& [id, application] : applications_) {
    if (!application.demands.empty()) turns.emplace(dominant_share(application.used, capacity_), id);
  }
  while (!turns.empty()) {
    const auto id = turns.extract(turns.begin()).value().second;
    auto& application = applications_.at(id);
    if (auto placement = place_container(application)) {
      charge(placements.emplace_back(std::move(*placement)));
      turns.emplace(dominant_share(application.used, capacity_), id);
    }
  }
  return placements;
}

}  // namespace heddle::scheduler
