#include "resourcemanager/scheduler/queue_tree.h"

#include <bit>
#include <utility>

namespace heddle::scheduler {
namespace {

constexpr std::int64_t unit_weight = 1000;
constexpr std::int64_t elastic_unit = std::int64_t{1} << 30;
constexpr Tags present{0, 1};

Queue& as_queue(Member* member) { return static_cast<Queue&>(*member); }

/// Scales the claims down, in proportion, until they fit `available`. Returns what they leave.
std::int64_t ration(const std::vector<std::int64_t*>& claims, std::int64_t available) {
  __int128 sum = 0;
  for (const auto* claim : claims) sum += *claim;
  if (sum <= available) return available - static_cast<std::int64_t>(sum);
  for (auto* claim : claims) *claim = static_cast<std::int64_t>(static_cast<__int128>(*claim) * available / sum);
  return 0;
}

}  // namespace

Vector limit_within(const Quota& quota, const Vector& outer, const Vector& total, const ResourceNames& names) {
  if (quota.proportion) {
    return Vector::of([&](int r) { return scale(std::min(outer[r], total[r]), *quota.proportion, whole); });
  }
  Vector limit = outer;
  for (const auto& [name, amount] : quota.amounts) {
    if (const int r = names.find(name); r >= 0) limit[r] = std::min(limit[r], amount);
  }
  return limit;
}

void QueueTree::adopt(Group& parent, Member& child) {
  child.parent = &parent;
  child.depth = parent.depth + 1;
  if (parent.gaps.empty()) {
    child.slot = static_cast<std::int32_t>(parent.children.size());
    return parent.children.push_back(&child);
  }
  child.slot = parent.gaps.back();
  parent.gaps.pop_back();
  parent.children[child.slot] = &child;
}

void QueueTree::disown(Member& child) {
  Group& parent = *std::exchange(child.parent, nullptr);
  parent.turns.clear(child.slot);
  parent.wealth.clear(child.slot);
  parent.children[child.slot] = nullptr;
  parent.gaps.push_back(child.slot);
}

void QueueTree::build(const Policy& policy) {
  for (Member* member : std::exchange(stale_wealth_, {})) member->wealth_stale = false;
  queues_.clear();
  by_name_.clear();
  queues_.emplace_back().kind = Member::Kind::queue;
  for (const auto& config : policy.queues) {
    auto& queue = queues_.emplace_back();
    queue.kind = Member::Kind::queue;
    queue.arrival = static_cast<std::uint32_t>(queues_.size());
    queue.config = &config;
    queue.leaf = config.leaf;
    queue.fifo = config.fifo;
    queue.weight = config.weight;
    adopt(queues_[config.parent + 1], queue);
    by_name_[config.name] = &queue;
  }
  set_total(total_);
}

void QueueTree::attach(Application& application, Queue& leaf, const std::string& user_name) {
  auto& user = leaf.users[user_name];
  if (user == nullptr) {
    user = &users_.take();
    user->kind = Member::Kind::user;
    user->name = user_name;
    user->arrival = ++arrivals_;
    user->capped = leaf.config->user_cap.given();
    user->cap = leaf.user_cap;
    adopt(leaf, *user);
  }
  if (application.arrival == 0) application.arrival = ++arrivals_;
  adopt(*user, application);
  for (Group* group = user; group != nullptr; group = group->parent) {
    group->used += application.used;
    group->charged += application.charged;
  }
  rerank(application);
}

void QueueTree::detach(Application& application) {
  User& user = user_of(application);
  Queue& leaf = queue_of(user);
  for (Group* group = &user; group != nullptr; group = group->parent) {
    group->used -= application.used;
    group->charged -= application.charged;
    if (group->awaited != nullptr && group->awaited->application == &application) group->awaited = nullptr;
  }
  disown(application);
  if (user.gaps.size() < user.children.size()) {
    rank(user);
  } else {
    disown(user);
    leaf.users.erase(user.name);
    users_.give_back(user);
  }
  for (Queue* queue = &leaf; queue->parent != nullptr; queue = &as_queue(queue->parent)) rank(*queue);
}

std::vector<Application*> QueueTree::applications() const {
  std::vector<Application*> all;
  for (const auto& queue : queues_) {
    for (const auto& [name, user] : queue.users) {
      for (Member* child : user->children) {
        if (child != nullptr) all.push_back(static_cast<Application*>(child));
      }
    }
  }
  return all;
}

/// Stated guarantees come first. A queue that states only some resources gets as large a part of the others as the
/// least of those, out of what is left. If the cluster is too small for all, each gives up the same proportion.
void QueueTree::resolve_guarantees(const Queue& parent) {
  for (int r = 0; r < max_resources; ++r) {
    std::vector<std::int64_t*> stated;
    std::vector<std::int64_t*> implied;
    for (Member* member : parent.children) {
      Queue& child = as_queue(member);
      const Quota& quota = child.config->guarantee;
      std::optional<std::int64_t> amount;
      std::optional<Share> least;
      if (quota.proportion) amount = scale(parent.guarantee[r], *quota.proportion, whole);
      for (const auto& [name, given] : quota.amounts) {
        const int other = names_.find(name);
        if (other == r) amount = given;
        if (other >= 0) least = std::min(least.value_or(full_share), share_of(given, total_[other]));
      }
      child.guarantee[r] = std::min(amount.value_or(scale(total_[r], least.value_or(0), full_share)), child.cap[r]);
      (amount ? stated : implied).push_back(&child.guarantee[r]);
    }
    ration(implied, ration(stated, parent.guarantee[r]));
  }
}

void QueueTree::set_total(const Vector& total) {
  total_ = total;
  queues_.front().guarantee = total;
  for (auto& queue : queues_) {
    queue.guaranteed_shares = Vector::of([&](int r) { return share_of(queue.guarantee[r], total[r]); });
    if (queue.leaf) {
      queue.user_cap = limit_within(queue.config->user_cap, queue.cap, total, names_);
      for (const auto& [name, user] : queue.users) {
        user->cap = queue.user_cap;
        for (Member* child : user->children) {
          if (child != nullptr) rank(static_cast<Application&>(*child));
        }
        rank(*user);
      }
      continue;
    }
    for (Member* member : queue.children) {
      Queue& child = as_queue(member);
      child.capped = child.config->cap.given();
      child.cap = limit_within(child.config->cap, queue.cap, total, names_);
    }
    resolve_guarantees(queue);
  }
  rank_queues();
}

void QueueTree::set_exhausted(Kinds exhausted) {
  if (std::exchange(exhausted_, exhausted) == exhausted) return;
  active_flags_ = 0;
  for (Kinds kinds = 1; kinds < 1U << max_resources; ++kinds) {
    if ((kinds & exhausted) == 0) active_flags_ |= std::uint64_t{1} << kinds;
  }
  rank_queues();
}

void QueueTree::rank_queues() {
  for (auto queue = queues_.rbegin(); queue->parent != nullptr; ++queue) rank(*queue);
}

void QueueTree::rerank(Application& application) {
  rank(application);
  rank(user_of(application));
  for (Queue* queue = &queue_of(application); queue->parent != nullptr; queue = &as_queue(queue->parent)) rank(*queue);
}

/// What a group's children want, less what its cap rules out.
Tags QueueTree::offered(Group& group) const {
  Tags tags = group.turns.tags();
  if (!group.capped) return tags;
  const Vector room = group.headroom();
  if (group.awaited != nullptr && (group.awaited->shape->size * group.awaited->batch()).fits_in(room)) {
    group.awaited = nullptr;
  }
  for (auto rest = tags.shapes; rest != 0; rest &= rest - 1) {
    if (!nodes_.may_fit(std::countr_zero(rest), room)) tags.shapes &= ~(rest & -rest);
  }
  return tags.shapes == 0 || group.awaited != nullptr ? Tags{0, tags.flags & review_flag} : tags;
}

void QueueTree::rank(Application& application) {
  Tags tags;
  for (const Demand* demand = application.demands; demand != nullptr; demand = demand->next) {
    tags = tags | demand->tags();
  }
  const Share share = queue_of(application).fifo || !tags.any() ? 0 : dominant_share(application.charged, total_);
  application.parent->turns.set(application.slot, share - 8 * full_share * application.priority, application.arrival,
                                tags);
  mark_stale(application);
}

void QueueTree::rank(User& user) {
  const Rank rank = queue_of(user).fifo ? user.turns.first() : Rank{dominant_share(user.charged, total_), user.arrival};
  user.parent->turns.set(user.slot, rank.key, rank.tie, offered(user));
  mark_stale(user);
}

void QueueTree::rank(Queue& queue) {
  const Tags tags = offered(queue);
  const Rank least = queue.active_children.first();
  Vector shares;
  Share largest = 0;
  bool below_guarantee = queue.config->guarantee.given();
  for (int r = 0; r < max_resources; ++r) {
    if (total_[r] == 0 || (exhausted_ >> r & 1) != 0) continue;
    shares[r] = queue.leaf ? share_of(queue.charged[r], total_[r])
                : least.found()
                    ? queue.of_children.fixed[r] + scale(queue.of_children.elastic[r], least.key, elastic_unit)
                    : queue.of_children.fixed[r];
    largest = std::max(largest, shares[r]);
    below_guarantee &= shares[r] == 0 || shares[r] < queue.guaranteed_shares[r];
  }
  const Share weighted = queue.weight == unit_weight ? largest : scale(largest, unit_weight, queue.weight);

  // Those below their guarantee come first, by how much of it they have. Then all, by share over weight.
  std::int64_t key = weighted;
  if (below_guarantee) {
    key = 0;
    for (int r = 0; r < max_resources; ++r) key = std::max(key, share_of(shares[r], queue.guaranteed_shares[r]));
    key -= 2 * full_share;
  }
  Queue& parent = as_queue(queue.parent);
  parent.turns.set(queue.slot, key, queue.arrival, tags);
  mark_stale(queue);
  if (parent.parent == nullptr) return;

  // A child that is far ahead must not make its parent look well served while a sibling goes without. So in the
  // parent's share, what an active child has beyond its guarantee shrinks by as much as it leads the last of them.
  const bool active = (tags.flags & active_flags_) != 0;
  Queue::Parts parts{active ? min(shares, queue.guaranteed_shares) : shares};
  for (int r = 0; active && weighted > 0 && r < max_resources; ++r) {
    if (shares[r] > parts.fixed[r]) parts.elastic[r] = scale(shares[r] - parts.fixed[r], elastic_unit, weighted);
  }
  parent.of_children.fixed += parts.fixed - queue.in_parent.fixed;
  parent.of_children.elastic += parts.elastic - queue.in_parent.elastic;
  queue.in_parent = parts;
  parent.active_children.set(queue.slot, weighted, queue.arrival, active ? present : Tags());
}

Demand* QueueTree::next(Tags query) const {
  if (!wanted().match(query)) return nullptr;
  const Queue* queue = &root();
  while (!queue->leaf) queue = &as_queue(queue->children[queue->turns.first(query).slot]);
  const auto user_at = [&](const Rank& rank) { return static_cast<const User*>(queue->children[rank.slot]); };
  const User* user = user_at(queue->turns.first(query, [&](const Rank& rank) {
    if (!queue->fifo) return rank;
    // A user stands where their first matching application does.
    const Rank application = user_at(rank)->turns.first(query);
    return Rank{application.key, application.tie, rank.slot};
  }));
  Demand* demand = static_cast<Application*>(user->children[user->turns.first(query).slot])->demands;
  while (!demand->tags().match(query)) demand = demand->next;
  return demand;
}

void QueueTree::mark_stale(Member& member) {
  if (!std::exchange(member.wealth_stale, true)) stale_wealth_.push_back(&member);
}

Share QueueTree::weighted_share(const Member& member, int resource, std::int64_t amount) const {
  const Share share = share_of(amount, total_[resource]);
  return member.kind == Member::Kind::queue ? scale(share, unit_weight, static_cast<const Queue&>(member).weight)
                                            : share;
}

void QueueTree::refresh_wealth() {
  for (Member* member : stale_wealth_) {
    if (!std::exchange(member->wealth_stale, false) || member->parent == nullptr) continue;
    bool borrows = member->charged.kinds() != 0;
    if (member->kind == Member::Kind::application) borrows &= static_cast<Application*>(member)->newest != nullptr;
    if (member->kind == Member::Kind::queue) {
      borrows = as_queue(member).config->preemptible && !member->charged.fits_in(as_queue(member).guarantee);
    }
    const int r = dominant_resource(member->charged, total_);
    member->parent->wealth.set(member->slot, -weighted_share(*member, r, member->charged[r]), ~member->arrival,
                               borrows ? present : Tags());
  }
  stale_wealth_.clear();
}

}  // namespace heddle::scheduler
