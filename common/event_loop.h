// Asio's event loop behind a plain header. Everything attached to a loop belongs to the thread that runs it,
// and none of it calls back after it is destroyed.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>

#include "common/clock.h"
#include "common/error.h"

namespace boost::asio {
class io_context;
class thread_pool;
}  // namespace boost::asio

namespace heddle {

class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  /// Runs until stop(). An exception from a handler ends the run and passes to the caller.
  void run();
  /// Runs until `done` holds. For blocking callers; never call it from a handler.
  void run_until(const std::function<bool()>& done);
  /// Runs the handlers that are ready, and does not wait.
  void poll();
  /// These two may be called from any thread.
  void stop();
  void post(std::function<void()> action);

  boost::asio::io_context& context() { return *context_; }

 private:
  std::unique_ptr<boost::asio::io_context> context_;
};

/// Lets an object hand out callbacks that do nothing once it is gone.
class Lifetime {
 public:
  Lifetime() = default;
  Lifetime(const Lifetime&) = delete;
  Lifetime& operator=(const Lifetime&) = delete;

  template <class Action>
  auto guard(Action action) const {
    return [alive = std::weak_ptr(token_), action = std::move(action)](auto&&... args) mutable {
      if (!alive.expired()) action(std::forward<decltype(args)>(args)...);
    };
  }
  /// Disarms every callback handed out so far.
  void reset() { token_ = std::make_shared<char>(); }

 private:
  std::shared_ptr<char> token_ = std::make_shared<char>();
};

/// Holds at most one action; setting another replaces it.
class Timer {
 public:
  explicit Timer(EventLoop& loop);
  Timer(Timer&&) noexcept;
  Timer& operator=(Timer&&) noexcept;
  ~Timer();

  void at(TimePoint when, std::function<void()> action);
  void after(Duration delay, std::function<void()> action) { at(Clock::now() + delay, std::move(action)); }
  void cancel();
  bool pending() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Runs an action once, after the handlers that are ready now, however often it is asked for meanwhile.
class Deferred {
 public:
  Deferred(EventLoop& loop, std::function<void()> action) : loop_(loop), action_(std::move(action)) {}
  void request();

 private:
  EventLoop& loop_;
  std::function<void()> action_;
  bool requested_ = false;
  Lifetime lifetime_;
};

/// Waits on a descriptor that stays the caller's and must outlive this.
class ReadWatch {
 public:
  ReadWatch(EventLoop& loop, int fd);
  ~ReadWatch();

  /// Calls `action` once, when there is something to read or the other end has closed.
  void when_readable(std::function<void()> action);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Calls `action` with each of these signals that arrives.
class SignalWatch {
 public:
  SignalWatch(EventLoop& loop, std::initializer_list<int> signals, std::function<void(int)> action);
  ~SignalWatch();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Threads for disk and other blocking work, started on first use. With one thread, work runs in order.
/// The destructor waits for all the work that was given.
class Workers {
 public:
  using Done = std::function<void(std::optional<Error>)>;

  Workers(EventLoop& loop, int threads);
  ~Workers();

  /// Runs `work` elsewhere, then `done` on the loop with what it threw.
  void run(std::function<void()> work, Done done);

 private:
  EventLoop& loop_;
  int threads_;
  std::unique_ptr<boost::asio::thread_pool> pool_;
  Lifetime lifetime_;
};

}  // namespace heddle
