#pragma once

#include <functional>

#include "common/event_loop.h"

namespace heddle::rpc {

/// Says when a daemon's certificate has used a third of its life, and again until it is renewed. That goes by the wall
/// clock, as the certificate does, so it is looked at often: the host may sleep, and its clock may be set.
class Renewal {
 public:
  Renewal(EventLoop& loop, std::function<void()> renew) : timer_(loop), renew_(std::move(renew)) {}

  void renewed(Duration lifetime) {
    lifetime_ = lifetime;
    issued_at_ = wall_millis();
    watch();
  }

 private:
  void watch() {
    timer_.after(std::min<Duration>(lifetime_ / 12, 1min), [this] {
      watch();
      const auto age = std::chrono::milliseconds(wall_millis() - issued_at_);
      if (age >= lifetime_ / 3 || age < -1h) renew_();
    });
  }

  Timer timer_;
  std::function<void()> renew_;
  Duration lifetime_{};
  std::int64_t issued_at_ = 0;
};

}  // namespace heddle::rpc
