#pragma once

#include <functional>
#include <map>

#include "common/event_loop.h"

namespace heddle::rpc {

/// Calls that wait for news about a key.
template <class Key>
class LongPolls {
 public:
  /// Answers its call and returns true if there is news, or if it `must`. It may not touch these polls.
  using Answer = std::function<bool(bool must)>;

  explicit LongPolls(EventLoop& loop) : loop_(loop) {}

  /// Answers now if there is news, else on wake() or after `wait`.
  void park(const Key& key, Duration wait, Answer answer) {
    if (answer(wait <= Duration::zero())) return;
    const auto poll = polls_.emplace(key, Poll{std::move(answer), Timer(loop_)});
    poll->second.timer.after(wait, [this, poll] {
      poll->second.answer(true);
      polls_.erase(poll);
    });
  }

  void wake(const Key& key) { offer(key, false); }
  /// Answers the key's calls, news or not.
  void end(const Key& key) { offer(key, true); }

 private:
  struct Poll {
    Answer answer;
    Timer timer;
  };

  void offer(const Key& key, bool must) {
    for (auto [poll, last] = polls_.equal_range(key); poll != last;) {
      poll = poll->second.answer(must) ? polls_.erase(poll) : std::next(poll);
    }
  }

  EventLoop& loop_;
  std::multimap<Key, Poll> polls_;
};

}  // namespace heddle::rpc
