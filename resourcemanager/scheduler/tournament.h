// Answers "who ranks first among those that match?" without a scan. It orders tenants, victims and nodes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace heddle::scheduler {

/// Lower comes first. Ties must differ within one tournament.
struct Rank {
  std::int64_t key = std::numeric_limits<std::int64_t>::max();
  std::uint32_t tie = std::numeric_limits<std::uint32_t>::max();
  std::int32_t slot = -1;

  bool found() const { return slot >= 0; }
  bool operator<(const Rank& other) const { return key != other.key ? key < other.key : tie < other.tie; }
  bool operator==(const Rank&) const = default;
};

/// An entry matches a query if they have any bit in common.
struct Tags {
  std::uint64_t shapes = 0;
  std::uint64_t flags = 0;

  bool any() const { return (shapes | flags) != 0; }
  bool match(const Tags& query) const { return ((shapes & query.shapes) | (flags & query.flags)) != 0; }
  Tags operator|(const Tags& other) const { return {shapes | other.shapes, flags | other.flags}; }
  bool operator==(const Tags&) const = default;
};

/// A complete binary tree in an array. Each cell has the first rank and all the tags beneath it.
class Tournament {
 public:
  /// An entry with no tags is absent.
  void set(std::int32_t slot, std::int64_t key, std::uint32_t tie, Tags tags) {
    if (static_cast<std::size_t>(slot) >= width()) {
      if (!tags.any()) return;
      widen(slot);
    }
    Cell cell{tags.any() ? Rank{key, tie, slot} : Rank(), tags};
    for (auto at = width() + slot; cells_[at] != cell; at /= 2) {
      cells_[at] = cell;
      if (at == 1) return;
      cell = merge(cell, cells_[at ^ 1]);
    }
  }
  void clear(std::int32_t slot) { set(slot, 0, 0, {}); }

  Tags tags() const { return cells_.empty() ? Tags() : cells_[1].tags; }
  Rank first() const { return cells_.empty() ? Rank() : cells_[1].rank; }

  Rank first(Tags query) const {
    return first(query, [](const Rank& rank) { return rank; });
  }

  /// `judge` sees each match that could still win. It returns its rank, a later one, or Rank() to reject it.
  template <class Judge>
  Rank first(Tags query, Judge judge) const {
    Rank best;
    if (!tags().match(query)) return best;
    const Cell& leader = cells_[width() + cells_[1].rank.slot];
    if (leader.tags.match(query) && (best = judge(leader.rank)) == leader.rank) return best;
    search(1, query, judge, best);
    return best;
  }

  /// Shows `visit` each entry in order, until it returns false. Returns whether it saw them all.
  template <class Visit>
  bool in_order(Visit visit) const {
    if (!tags().any()) return true;
    if (!visit(cells_[1].rank)) return false;
    const auto later = [this](std::size_t left, std::size_t right) { return cells_[right].rank < cells_[left].rank; };
    std::vector<std::size_t> rest;
    for (std::size_t top = 1;;) {
      for (auto at = width() + cells_[top].rank.slot; at != top; at /= 2) {
        if (!cells_[at ^ 1].tags.any()) continue;
        rest.push_back(at ^ 1);
        std::push_heap(rest.begin(), rest.end(), later);
      }
      if (rest.empty()) return true;
      std::pop_heap(rest.begin(), rest.end(), later);
      top = rest.back();
      rest.pop_back();
      if (!visit(cells_[top].rank)) return false;
    }
  }

 private:
  struct alignas(32) Cell {
    Rank rank;
    Tags tags;
    bool operator==(const Cell&) const = default;
  };

  std::size_t width() const { return cells_.size() / 2; }
  static Cell merge(const Cell& left, const Cell& right) {
    return {right.rank < left.rank ? right.rank : left.rank, left.tags | right.tags};
  }

  void widen(std::size_t slot) {
    std::size_t wider = 1;
    while (wider <= slot) wider *= 2;
    std::vector<Cell> cells(2 * wider);
    std::copy_n(cells_.data() + width(), width(), cells.data() + wider);
    for (auto at = wider - 1; at > 0; --at) cells[at] = merge(cells[2 * at], cells[2 * at + 1]);
    cells_ = std::move(cells);
  }

  template <class Judge>
  void search(std::size_t at, Tags query, Judge& judge, Rank& best) const {
    const Cell& cell = cells_[at];
    if (!cell.tags.match(query) || !(cell.rank < best)) return;
    if (at >= width()) {
      if (cell.rank.slot != cells_[1].rank.slot) best = std::min(best, judge(cell.rank));
      return;
    }
    const auto ahead = cells_[2 * at].rank.slot == cell.rank.slot ? 2 * at : 2 * at + 1;
    search(ahead, query, judge, best);
    search(ahead ^ 1, query, judge, best);
  }

  std::vector<Cell> cells_;
};

}  // namespace heddle::scheduler
