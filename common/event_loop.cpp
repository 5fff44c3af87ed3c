#include "common/event_loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>

namespace heddle {

namespace asio = boost::asio;
using boost::system::error_code;
using Executor = asio::io_context::executor_type;

EventLoop::EventLoop() : context_(std::make_unique<asio::io_context>(1)) {
  context_->get_executor().on_work_started();  // An idle loop waits; only stop() ends it.
}

EventLoop::~EventLoop() = default;

void EventLoop::run() {
  context_->run();
  context_->restart();
}

void EventLoop::run_until(const std::function<bool()>& done) {
  while (!done()) HEDDLE_CHECK(context_->run_one() == 1);
}

void EventLoop::poll() { context_->poll(); }

void EventLoop::stop() { context_->stop(); }

void EventLoop::post(std::function<void()> action) { asio::post(*context_, std::move(action)); }

struct Timer::State {
  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer;
  bool pending = false;
  Lifetime lifetime;
};

Timer::Timer(EventLoop& loop) : state_(new State{decltype(State::timer)(loop.context())}) {}
Timer::Timer(Timer&&) noexcept = default;
Timer& Timer::operator=(Timer&&) noexcept = default;
Timer::~Timer() = default;

void Timer::at(TimePoint when, std::function<void()> action) {
  cancel();
  state_->pending = true;
  state_->timer.expires_at(when);
  state_->timer.async_wait(state_->lifetime.guard([state = state_.get(), action = std::move(action)](error_code) {
    state->pending = false;
    action();
  }));
}

void Timer::cancel() {
  if (!std::exchange(state_->pending, false)) return;
  state_->lifetime.reset();
  state_->timer.cancel();
}

bool Timer::pending() const { return state_->pending; }

void Deferred::request() {
  if (std::exchange(requested_, true)) return;
  loop_.post(lifetime_.guard([this] {
    requested_ = false;
    action_();
  }));
}

struct ReadWatch::State {
  asio::posix::basic_stream_descriptor<Executor> descriptor;
  Lifetime lifetime;
};

ReadWatch::ReadWatch(EventLoop& loop, int fd) : state_(new State{{loop.context(), fd}}) {}

ReadWatch::~ReadWatch() { state_->descriptor.release(); }

void ReadWatch::when_readable(std::function<void()> action) {
  state_->descriptor.async_wait(asio::posix::descriptor_base::wait_read,
                                state_->lifetime.guard([action = std::move(action)](error_code) { action(); }));
}

struct SignalWatch::State {
  asio::basic_signal_set<Executor> set;
  std::function<void(int)> action;
  Lifetime lifetime;

  void wait() {
    set.async_wait(lifetime.guard([this](error_code, int signal) {
      wait();
      action(signal);
    }));
  }
};

SignalWatch::SignalWatch(EventLoop& loop, std::initializer_list<int> signals, std::function<void(int)> action)
    : state_(new State{decltype(State::set)(loop.context()), std::move(action)}) {
  for (const int signal : signals) state_->set.add(signal);
  state_->wait();
}

SignalWatch::~SignalWatch() = default;

Workers::Workers(EventLoop& loop, int threads) : loop_(loop), threads_(threads) {}

Workers::~Workers() {
  if (pool_) pool_->join();
}

void Workers::run(std::function<void()> work, Done done) {
  if (!pool_) pool_ = std::make_unique<asio::thread_pool>(threads_);
  asio::post(*pool_, [&loop = loop_, work = std::move(work), done = lifetime_.guard(std::move(done))]() mutable {
    std::optional<Error> error;
    try {
      work();
    } catch (const std::exception& exception) {
      error = Error::from(exception);
    }
    // Both closures travel back, so that what they hold is destroyed on the loop's thread.
    loop.post([work = std::move(work), done = std::move(done), error = std::move(error)]() mutable { done(error); });
  });
}

}  // namespace heddle
