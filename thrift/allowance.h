// What one tenant may take of a server, over all their connections.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/clock.h"
#include "common/units.h"

namespace heddle::rpc {

class Allowance {
 public:
  /// Of large messages that are arriving, and again of replies that wait to be read.
  static constexpr std::int64_t most_buffered = 256 * mib;

  /// How long the next call would have to wait. Up to two seconds' worth may come at once.
  Duration delay(TimePoint now) const { return std::max<Duration>(paid_until_ - now - 2s, {}); }

  /// A call that kept the server busy counts as several, so that no tenant has more than half of its time. A long one
  /// is more likely a pause of the whole machine, and is forgiven.
  void charge(TimePoint start, Duration took, std::int64_t calls_per_second) {
    paid_until_ =
        std::max(paid_until_, start) + std::max(Duration(1s) / calls_per_second, 2 * std::min<Duration>(took, 100ms));
  }

  std::int64_t connections = 0;
  std::int64_t arriving = 0;
  std::int64_t unsent = 0;
  /// What its calls hold until they are answered or given up, even if their connection has closed.
  std::int64_t unanswered = 0;

 private:
  TimePoint paid_until_;
};

}  // namespace heddle::rpc
