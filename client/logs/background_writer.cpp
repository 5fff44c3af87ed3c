#include "client/logs/background_writer.h"

#include <poll.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace heddle::client {
namespace {

/// Returns errno, or 0. Whoever shares the descriptor may have made it non-blocking.
int write_patiently(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    if (const auto count = ::write(fd, bytes.data(), bytes.size()); count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd room{fd, POLLOUT};
      ::poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

}  // namespace

struct BackgroundWriter::Shared {
  EventLoop* loop;  ///< Null once the owner is gone.
  int fd;
  std::function<void(std::size_t, int)> on_written;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> queue;

  void run() {
    std::unique_lock lock(mutex);
    for (int error = 0; true;) {
      changed.wait(lock, [&] { return loop == nullptr || !queue.empty(); });
      if (loop == nullptr) return;
      const auto bytes = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      if (error == 0) error = write_patiently(fd, bytes);
      lock.lock();
      if (loop != nullptr) loop->post([tell = on_written, size = bytes.size(), error] { tell(size, error); });
    }
  }
};

BackgroundWriter::BackgroundWriter(EventLoop& loop, int fd, std::function<void()> on_progress)
    : shared_(new Shared{&loop, fd}), on_progress_(std::move(on_progress)) {
  shared_->on_written = lifetime_.guard([this](std::size_t size, int error) {
    backlog_ -= size;
    error_ = error;
    on_progress_();
  });
}

BackgroundWriter::~BackgroundWriter() {
  const std::lock_guard lock(shared_->mutex);
  shared_->loop = nullptr;
  shared_->changed.notify_one();
}

void BackgroundWriter::send() {
  if (gathered_.empty()) return;
  backlog_ += gathered_.size();
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->queue.push_back(std::exchange(gathered_, {}));
  }
  shared_->changed.notify_one();
  if (!std::exchange(started_, true)) std::thread([shared = shared_] { shared->run(); }).detach();
}

}  // namespace heddle::client
