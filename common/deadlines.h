#pragma once

#include <map>
#include <optional>
#include <set>

#include "common/clock.h"

namespace heddle {

/// At most one deadline for each key, for cores that are told the time.
template <class Key>
class Deadlines {
 public:
  void set(const Key& key, TimePoint when) {
    clear(key);
    by_key_.emplace(key, when);
    by_time_.emplace(when, key);
  }

  void clear(const Key& key) {
    if (const auto entry = by_key_.extract(key)) by_time_.erase({entry.mapped(), entry.key()});
  }

  TimePoint next() const { return by_time_.empty() ? TimePoint::max() : by_time_.begin()->first; }

  /// Removes and returns one key whose time has come.
  std::optional<Key> take_due(TimePoint now) {
    if (next() > now) return std::nullopt;
    Key key = by_time_.begin()->second;
    clear(key);
    return key;
  }

 private:
  std::map<Key, TimePoint> by_key_;
  std::set<std::pair<TimePoint, Key>> by_time_;
};

}  // namespace heddle
