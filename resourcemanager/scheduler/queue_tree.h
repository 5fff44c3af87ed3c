// Whose turn it is. Each group ranks its children in a tournament, tagged with what they want, so finding the next
// demand is one descent and accounting for a grant is one ascent.
//
// Queues follow hierarchical DRF (Bhattacharya et al., "Hierarchical Scheduling for Diverse Datacenter Workloads").
#pragma once

#include <deque>
#include <string>
#include <unordered_map>

#include "resourcemanager/scheduler/model.h"
#include "resourcemanager/scheduler/node_index.h"
#include "resourcemanager/scheduler/resource_names.h"

namespace heddle::scheduler {

/// `quota` as a limit within `outer`, on a cluster of `total`.
Vector limit_within(const Quota& quota, const Vector& outer, const Vector& total, const ResourceNames& names);

class QueueTree {
 public:
  QueueTree(const NodeIndex& nodes, const ResourceNames& names) : nodes_(nodes), names_(names) {}

  /// Detach every application first. `policy` must outlive the queues.
  void build(const Policy& policy);
  /// The root, then the policy's queues in its order.
  const std::deque<Queue>& queues() const { return queues_; }
  const Queue& root() const { return queues_.front(); }
  Queue& named(const std::string& name) const { return *by_name_.at(name); }

  /// An application brings its accounts along, and takes them away.
  void attach(Application& application, Queue& leaf, const std::string& user);
  void detach(Application& application);
  std::vector<Application*> applications() const;

  /// Shares, guarantees and caps are all relative to this. Changing it ranks everybody again.
  const Vector& total() const { return total_; }
  void set_total(const Vector& total);
  void set_exhausted(Kinds exhausted);
  /// The flags of the demands that need no exhausted resource and have not been passed over.
  std::uint64_t active_flags() const { return active_flags_; }

  /// Call it when an application's accounts or demands change.
  void rerank(Application& application);
  Tags wanted() const { return root().turns.tags(); }
  /// The first demand in fair order that matches.
  Demand* next(Tags query) const;

  /// Brings every `wealth` up to date. Only preemption reads those, so grants do not pay for them.
  void refresh_wealth();
  /// A member's share of one resource, over its weight.
  Share weighted_share(const Member& member, int resource, std::int64_t amount) const;

 private:
  static void adopt(Group& parent, Member& child);
  static void disown(Member& child);
  void resolve_guarantees(const Queue& parent);
  Tags offered(Group& group) const;
  void rank(Application& application);
  void rank(User& user);
  void rank(Queue& queue);
  void rank_queues();
  void mark_stale(Member& member);

  const NodeIndex& nodes_;
  const ResourceNames& names_;
  std::deque<Queue> queues_;
  std::unordered_map<std::string, Queue*> by_name_;
  Pool<User> users_;
  std::uint32_t arrivals_ = 0;
  Vector total_;
  Kinds exhausted_ = 0;
  std::uint64_t active_flags_ = ~review_flag;
  std::vector<Member*> stale_wealth_;
};

}  // namespace heddle::scheduler
