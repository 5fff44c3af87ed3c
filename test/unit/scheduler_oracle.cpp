// The slow, obvious twin of the scheduler's bookkeeping and of its order.
#include <fmt/core.h>

#include <stdexcept>

#include "test/unit/scheduler_rig.h"

#define DEMAND(condition) \
  if (!(condition)) throw std::logic_error(fmt::format("line {} of the oracle: {}", __LINE__, #condition))

namespace heddle::test {
namespace {

using namespace scheduler;
using State = Container::State;
using Shares = std::array<double, max_resources>;

constexpr double slack = 1e-6;

const Queue* as_queue(const Member& member) {
  return member.kind == Member::Kind::queue ? static_cast<const Queue*>(&member) : nullptr;
}

std::vector<const Member*> children_of(const Member& member) {
  if (member.kind == Member::Kind::application) return {};
  const auto& slots = static_cast<const Group&>(member).children;
  std::vector<const Member*> children(slots.begin(), slots.end());
  std::erase(children, nullptr);
  return children;
}

class Oracle {
 public:
  Oracle(const Scheduler& scheduler, Tags query) : scheduler_(scheduler), query_(query) {
    for (const Node* node : scheduler.nodes().nodes()) {
      if (node != nullptr) free_ += left_of(node->capacity, node->used + node->held);
    }
  }

  Tags wants(const Member& member) const {
    Tags tags;
    if (member.kind == Member::Kind::application) {
      for (const auto* ask = static_cast<const Application&>(member).demands; ask != nullptr; ask = ask->next) {
        tags = tags | ask->tags();
      }
      return tags;
    }
    for (const Member* child : children_of(member)) tags = tags | wants(*child);
    const auto& group = static_cast<const Group&>(member);
    if (!group.capped) return tags;
    for (int bit = 0; bit < 64; ++bit) {
      if ((tags.shapes >> bit & 1) != 0 && !scheduler_.nodes().may_fit(bit, group.headroom()))
        tags.shapes ^= 1ULL << bit;
    }
    return tags.shapes == 0 || group.awaited != nullptr ? Tags() : tags;
  }

  /// No sibling that could have been served may come clearly before `member`.
  void check(const Member& member) const {
    DEMAND(wants(member).match(query_));
    for (const Member* sibling : children_of(*member.parent)) {
      if (!wants(*sibling).match(query_)) continue;
      const auto mine = standing(member, -slack);
      const auto theirs = standing(*sibling, slack);
      DEMAND(mine.first < theirs.first || (mine.first == theirs.first && mine.second <= theirs.second + slack));
    }
  }

 private:
  static double largest(const Shares& shares) { return *std::ranges::max_element(shares); }

  Shares shares(const Vector& amounts, bool skip_exhausted) const {
    Shares result{};
    const Vector& total = scheduler_.tree().total();
    for (int r = 0; r < max_resources; ++r) {
      if (total[r] == 0 || (skip_exhausted && free_[r] == 0)) continue;
      result[r] = std::min(static_cast<double>(amounts[r]) / static_cast<double>(total[r]), 4.0);
    }
    return result;
  }

  /// Hierarchical DRF: active children are scaled down to the least of them, and the others count as they are.
  Shares weighed(const Queue& queue) const {
    if (queue.leaf) return shares(queue.charged, true);
    const auto is_active = [&](const Member& child) { return (wants(child).flags & query_.flags) != 0; };
    const auto level = [&](const Queue& child) { return largest(weighed(child)) / static_cast<double>(child.weight); };
    double least = 1e30;
    for (const Member* child : children_of(queue)) {
      if (is_active(*child)) least = std::min(least, level(*as_queue(*child)));
    }
    Shares sum{};
    for (const Member* member : children_of(queue)) {
      const Queue& child = *as_queue(*member);
      const Shares own = weighed(child);
      const Shares guaranteed = shares(child.guarantee, false);
      const double factor = is_active(child) && level(child) > 0 ? least / level(child) : 1;
      for (int r = 0; r < max_resources; ++r) {
        const double base = std::min(own[r], guaranteed[r]);
        sum[r] += base + (own[r] - base) * factor;
      }
    }
    return sum;
  }

  /// A class, then a measure within it. `doubt` decides for a queue that is within rounding of its guarantee.
  std::pair<int, double> standing(const Member& member, double doubt) const {
    if (const Queue* queue = as_queue(member)) {
      const Shares own = weighed(*queue);
      const Shares guaranteed = shares(queue->guarantee, false);
      double served = 0;
      for (int r = 0; r < max_resources; ++r) {
        if (own[r] > 0) served = std::max(served, guaranteed[r] > 0 ? own[r] / guaranteed[r] : 2);
      }
      if (queue->config->guarantee.given() && served + doubt < 1) return {0, served};
      return {1, largest(own) * 1000 / static_cast<double>(queue->weight)};
    }
    if (member.kind == Member::Kind::application) {
      const auto& application = static_cast<const Application&>(member);
      return {-application.priority,
              queue_of(application).fifo ? application.arrival : largest(shares(member.charged, false))};
    }
    if (!queue_of(static_cast<const User&>(member)).fifo) return {0, largest(shares(member.charged, false))};
    std::pair<int, double> first{max_priority + 1, 0};
    for (const Member* child : children_of(member)) {
      if (wants(*child).match(query_)) first = std::min(first, standing(*child, 0));
    }
    return first;
  }

  const Scheduler& scheduler_;
  Tags query_;
  Vector free_;
};

}  // namespace

void check_turn(const Scheduler& scheduler, const Demand& chosen, Tags query) {
  const Oracle oracle(scheduler, query);
  for (const Member* member = chosen.application; member->parent != nullptr; member = member->parent) {
    oracle.check(*member);
  }
}

void audit(const Scheduler& scheduler) {
  std::map<const Member*, std::pair<Vector, Vector>> sums;
  std::map<const Claim*, std::size_t> slots;
  std::vector<const Node*> nodes(scheduler.nodes().nodes().begin(), scheduler.nodes().nodes().end());
  std::erase(nodes, nullptr);
  for (const Node* node : nodes) {
    Vector used, held, leaving, masters;
    int holds = 0;
    int planned = 0;
    for (const Container* container : node->containers) {
      const Vector& size = container->shape->size;
      const bool is_held = container->state == State::held;
      const bool is_leaving = container->state == State::leaving || container->state == State::killed;
      DEMAND(container->node == node && node->containers[container->position] == container);
      DEMAND(container->state != State::lifted && node->has(container->shape->label));
      DEMAND(node->only_user.empty() || node->only_user == user_of(*container->application).name);
      DEMAND(container->state == State::killed || (container->claim != nullptr) == (is_held || is_leaving));
      if (container->state == State::leaving) {
        DEMAND(std::ranges::count(container->claim->victims, container) == 1 && container->claim->deadline != never);
      }
      (is_held ? held : used) += size;
      if (is_leaving) leaving += size;
      if (container->is_master) masters += size;
      if (is_held) ++holds, ++slots[container->claim], planned += container->claim->planned ? 1 : 0;
      for (const Member* member = container->application; member != nullptr; member = member->parent) {
        if (!is_held) sums[member].first += size;
        if (!is_leaving) sums[member].second += size;
      }
    }
    DEMAND(used.fits_in(node->capacity) && (!node->closed || (used == node->capacity && held == Vector())));
    DEMAND(used == node->used && held == node->held && leaving == node->leaving && masters == node->masters);
    DEMAND(holds == node->holds && planned == node->planned_holds);
    DEMAND(node->free == left_of(node->capacity, used + held));
  }

  std::vector<const Member*> members = {&scheduler.tree().root()};
  for (std::size_t i = 0; i < members.size(); ++i) {
    DEMAND(sums[members[i]] == std::pair(members[i]->used, members[i]->charged));
    for (const Member* child : children_of(*members[i])) members.push_back(child);
  }
  const auto wanted = Oracle(scheduler, {}).wants(scheduler.tree().root());
  DEMAND(wanted.shapes == scheduler.tree().wanted().shapes);

  for (const Application* application : scheduler.tree().applications()) {
    const auto waits = scheduler.explain(*application, true);
    auto wait = waits.begin();
    if (application->admission == Application::Admission::waiting) {
      DEMAND(wait != waits.end() && wait->for_master);
      ++wait;
    }
    for (const Demand* demand = application->demands; demand != nullptr; demand = demand->next) {
      std::size_t claimed = 0;
      for (const Claim* claim : demand->claims) {
        DEMAND(claim->slots.size() == slots[claim] && std::ssize(claim->slots) == demand->batch());
        DEMAND(claim->planned == (demand->hold != claim));
        claimed += claim->slots.size();
      }
      DEMAND(std::cmp_equal(claimed, demand->claimed) && demand->claimed <= demand->count);
      if (demand->count == 0) continue;
      // Every wait has a reason, and "no room" is true.
      DEMAND(wait != waits.end());
      if ((wait++)->reason != Wait::Reason::no_room) continue;
      std::int64_t room = 0;
      for (const Node* node : nodes)
        room += node->takes(demand->shape->label, user_of(*demand->application).name)
                    ? demand->shape->size.times_in(node->free)
                    : 0;
      DEMAND(room < demand->batch());
    }
  }
}

}  // namespace heddle::test
