// Where a container can go. Each node is tagged with the shapes that fit it now, so the top of one tournament says
// which shapes fit anywhere, and a descent finds the best node for one.
#pragma once

#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "resourcemanager/scheduler/model.h"

namespace heddle::scheduler {

class NodeIndex {
 public:
  using Shapes = std::map<std::tuple<Vector, std::string, bool>, Shape>;

  Node& add(const std::string& name, const std::string& host, const std::string& rack,
            const std::vector<std::string>& labels, const Vector& capacity);
  void remove(Node& node);
  void resize(Node& node, const Vector& capacity) {
    capacity_ += capacity - std::exchange(node.capacity, capacity);
    touch(node);
  }
  /// By slot, with gaps.
  const std::vector<Node*>& nodes() const { return nodes_; }
  std::size_t size() const { return pool_.size(); }
  const Vector& capacity() const { return capacity_; }
  /// Null unless a live node is there.
  const Place* place(const std::string& name) const;

  /// The caller counts itself among its `users`; a shape with no users and no containers may be forgotten.
  Shape& shape(const Vector& size, const std::string& label, bool backfills);
  Shapes& shapes() { return shapes_; }

  /// Spreading prefers the emptiest node, and packing the first that has room.
  void set_packing(bool pack);
  /// Call it when a node's accounts change. The queries below see the change after the next refresh().
  void touch(Node& node) {
    if (!std::exchange(node.stale, true)) stale_.push_back(&node);
  }
  void refresh();

  const Vector& free() const { return free_; }
  Kinds exhausted() const { return capacity_.kinds() & ~free_.kinds(); }
  std::uint64_t fitting_shapes() const { return ranks_.tags().shapes; }
  Rank rank_of(const Node& node) const;
  /// The first in the order of placement; the emptiest, when spreading.
  Node* emptiest() const { return node_at(ranks_.first()); }

  /// The best node that `accept`s, among those that may fit the shape.
  template <class Accept>
  Node* best(const Shape& shape, Accept accept) const {
    return node_at(ranks_.first({shape.bit, 0}, [&](Rank rank) { return accept(*nodes_[rank.slot]) ? rank : Rank(); }));
  }

  /// The best node that `accept`s, among those with no hold. Those where holds have stalled come last.
  template <class Accept>
  Node* best_unheld(Accept accept) const {
    return node_at(ranks_.first({0, unheld_flag}, [&](Rank rank) {
      const Node& node = *nodes_[rank.slot];
      rank.key += node.stalls * 8 * full_share;
      return accept(node) ? rank : Rank();
    }));
  }

  /// Whether a tag's shapes could fit in `room`; exact unless the tag is shared.
  bool may_fit(int bit, const Vector& room) const { return bits_[bit].floor.fits_in(room); }

 private:
  static constexpr std::uint64_t unheld_flag = 1;
  static constexpr std::uint64_t live_flag = 2;

  /// The least that any shape with this tag needs.
  struct Bit {
    Vector floor;
    std::string label;
    bool backfills = false;
  };

  Node* node_at(const Rank& rank) const { return rank.found() ? nodes_[rank.slot] : nullptr; }
  std::uint64_t tag_for(const Shape& shape);
  void forget_unused_shapes();
  void touch_all();

  Pool<Node> pool_;
  std::vector<Node*> nodes_;
  std::vector<std::int32_t> gaps_;
  std::unordered_map<std::string, Place> places_;
  Vector capacity_;
  Vector free_;
  bool pack_ = false;
  Tournament ranks_;
  std::vector<Node*> stale_;
  Shapes shapes_;
  std::vector<Bit> bits_;
  std::uint64_t bits_in_use_ = 0;
};

}  // namespace heddle::scheduler
