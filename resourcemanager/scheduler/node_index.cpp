#include "resourcemanager/scheduler/node_index.h"

#include <bit>
#include <utility>

namespace heddle::scheduler {
namespace {

/// The last tag is for shapes that no other tag covers.
constexpr int last_bit = 63;

}  // namespace

Node& NodeIndex::add(const std::string& name, const std::string& host, const std::string& rack,
                     const std::vector<std::string>& labels, const Vector& capacity) {
  if (gaps_.empty()) {
    gaps_.push_back(static_cast<std::int32_t>(nodes_.size()));
    nodes_.emplace_back();
  }
  Node& node = pool_.take();
  node.slot = gaps_.back();
  gaps_.pop_back();
  nodes_[node.slot] = &node;
  node.name = name;
  node.labels = labels;
  node.capacity = capacity;
  const auto enter = [&](const std::string& place_name) {
    auto& place = places_.try_emplace(place_name, Place{place_name}).first->second;
    place.nodes.push_back(&node);
    return &place;
  };
  node.host = enter(host);
  node.rack = enter(rack);
  capacity_ += capacity;
  touch(node);
  return node;
}

void NodeIndex::remove(Node& node) {
  for (const auto& name : {node.host->name, node.rack->name}) {
    const auto place = places_.find(name);
    if (place == places_.end()) continue;
    std::erase(place->second.nodes, &node);
    if (place->second.nodes.empty()) places_.erase(place);
  }
  capacity_ -= node.capacity;
  free_ -= node.free;
  ranks_.clear(node.slot);
  nodes_[node.slot] = nullptr;
  gaps_.push_back(node.slot);
  pool_.give_back(node);
}

const Place* NodeIndex::place(const std::string& name) const {
  const auto found = places_.find(name);
  return found == places_.end() ? nullptr : &found->second;
}

Shape& NodeIndex::shape(const Vector& size, const std::string& label, bool backfills) {
  auto key = std::tuple(size, label, backfills);
  if (const auto known = shapes_.find(key); known != shapes_.end()) return known->second;
  // A new tag costs a visit to every node, and an idle one a little at each ranking. So a few are kept for reuse.
  constexpr std::size_t always_kept = 12;
  if (shapes_.size() >= always_kept) forget_unused_shapes();
  Shape shape{size, label, backfills, dominant_resource(size, capacity_), size.kinds()};
  shape.bit = tag_for(shape);
  return shapes_.emplace(std::move(key), std::move(shape)).first->second;
}

void NodeIndex::forget_unused_shapes() {
  std::erase_if(shapes_, [](const auto& entry) { return entry.second.users == 0 && entry.second.running == 0; });
  bits_in_use_ = 0;
  for (const auto& [key, shape] : shapes_) bits_in_use_ |= shape.bit;
}

std::uint64_t NodeIndex::tag_for(const Shape& shape) {
  int bit = std::countr_one(bits_in_use_);
  if (bit < last_bit) {
    bits_.resize(std::max<std::size_t>(bits_.size(), bit + 1));
    bits_[bit] = {shape.size, shape.label, shape.backfills};
  } else {
    int nearest = -1;
    for (int other = 0; other < std::ssize(bits_); ++other) {
      const auto& [floor, label, backfills] = bits_[other];
      const bool covers = (bits_in_use_ >> other & 1) != 0 && floor.fits_in(shape.size) &&
                          (label.empty() || label == shape.label) && (backfills || !shape.backfills);
      if (covers && (nearest < 0 || bits_[nearest].floor < floor)) nearest = other;
    }
    if (nearest >= 0) return std::uint64_t{1} << nearest;
    bit = last_bit;
    bits_.resize(last_bit + 1, {no_limit});
    bits_[bit] = {min(bits_[bit].floor, shape.size), "", true};
  }
  bits_in_use_ |= std::uint64_t{1} << bit;
  touch_all();
  return std::uint64_t{1} << bit;
}

void NodeIndex::set_packing(bool pack) {
  if (std::exchange(pack_, pack) != pack) touch_all();
}

void NodeIndex::touch_all() {
  for (Node* node : nodes_) {
    if (node != nullptr) touch(*node);
  }
}

Rank NodeIndex::rank_of(const Node& node) const {
  return {pack_ ? 0 : dominant_share(node.used + node.held, node.capacity), static_cast<std::uint32_t>(node.slot),
          node.slot};
}

void NodeIndex::refresh() {
  for (Node* node : stale_) {
    if (!std::exchange(node->stale, false)) continue;
    const Vector idle = node->capacity - node->used;
    const Vector free = left_of(idle, node->held);
    free_ += free - node->free;
    node->free = free;
    Tags tags{0, node->holds == 0 ? live_flag | unheld_flag : live_flag};
    for (auto rest = bits_in_use_; rest != 0; rest &= rest - 1) {
      const Bit& bit = bits_[std::countr_zero(rest)];
      if (bit.floor.fits_in(bit.backfills && node->planned_holds == 0 ? idle : free) && node->has(bit.label)) {
        tags.shapes |= rest & -rest;
      }
    }
    const auto rank = rank_of(*node);
    ranks_.set(node->slot, rank.key, rank.tie, tags);
  }
  stale_.clear();
}

}  // namespace heddle::scheduler
