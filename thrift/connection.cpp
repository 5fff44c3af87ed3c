#include "thrift/connection.h"

#include <arpa/inet.h>
#include <malloc.h>

#include <algorithm>
#include <cstring>

#include "common/units.h"

namespace heddle::rpc {
namespace {

constexpr std::size_t header_size = 4;
constexpr std::uint32_t attachment_flag = 1U << 31;
constexpr std::uint32_t descriptor_flag = 1U << 30;
constexpr std::size_t usual_buffer = 8 * kib;
constexpr std::size_t small_buffer = 64 * kib;
constexpr std::size_t coalesce_limit = 256 * kib;
constexpr std::size_t backlog_bytes = 8 * mib;
constexpr std::size_t backlog_pieces = 64;

std::string header(std::size_t size, std::uint32_t flags) {
  const std::uint32_t word = htonl(static_cast<std::uint32_t>(size) | flags);
  return {reinterpret_cast<const char*>(&word), header_size};
}

/// By default the C library hands each large attachment's pages back to the kernel, and the next faults them in again.
void keep_freed_memory_for(std::size_t attachment) {
  if (attachment < coalesce_limit) return;
  [[maybe_unused]] static const bool done =
      ::mallopt(M_MMAP_THRESHOLD, max_attachment_size + mib) != 0 && ::mallopt(M_TRIM_THRESHOLD, backlog_bytes) != 0;
}

Error lost() { return {Code::unavailable, "the connection was closed"}; }

}  // namespace

void Connection::start(Handlers handlers, bool pushes_back) {
  handlers_ = std::move(handlers);
  pushes_back_ = pushes_back;
  read_more();
}

void Connection::require_room(std::size_t bytes) const {
  if (!allowance_ || bytes < small_buffer ||
      allowance_->arriving + static_cast<std::int64_t>(bytes) <= Allowance::most_buffered)
    return;
  throw Error(Code::limit, "one user may be sending at most {} at a time", format_bytes(Allowance::most_buffered));
}

void Connection::count_buffers() {
  if (!allowance_) return;
  const auto recount = [this](std::int64_t& total, std::int64_t& counted, std::size_t bytes) {
    const auto held = static_cast<std::int64_t>(open_ ? bytes : 0);
    total += held - std::exchange(counted, held);
  };
  recount(allowance_->arriving, counted_input_,
          (input_.size() > small_buffer ? input_.size() : 0) + attachment_.bytes.size());
  recount(allowance_->unsent, counted_output_, output_bytes_);
}

void Connection::resume() {
  if (paused_) take_frames();
}

void Connection::read_more() {
  std::memmove(input_.data(), input_.data() + input_begin_, input_end_ - input_begin_);
  input_end_ -= std::exchange(input_begin_, 0);
  // The buffer grows as bytes arrive, not as a header promises them, and shrinks again after a large message.
  if (input_end_ == input_.size()) {
    require_room(input_.size());
    input_.resize(std::max(usual_buffer, 2 * input_.size()));
  }
  if (input_end_ == 0 && input_.size() > small_buffer) std::string(usual_buffer, '\0').swap(input_);
  count_buffers();
  stream_->read_some(std::span(input_).subspan(input_end_), [self = shared_from_this()](std::size_t count) {
    if (count == 0) return self->fail(lost());
    self->input_end_ += count;
    self->take_frames();
  });
}

void Connection::read_attachment(std::size_t filled) {
  if (filled == attachment_.bytes.size()) return take_frames();
  stream_->read_some(std::span(attachment_.bytes).subspan(filled),
                     [self = shared_from_this(), filled](std::size_t count) {
                       count == 0 ? self->fail(lost()) : self->read_attachment(filled + count);
                     });
}

void Connection::take_frames() {
  try {
    while (open_ && !finishing_) {
      const bool overdrawn = allowance_ && allowance_->unsent > Allowance::most_buffered;
      paused_ = pushes_back_ && (output_bytes_ > (overdrawn ? 0 : backlog_bytes) || output_.size() > backlog_pieces);
      if (paused_ || !take_frame()) return;
    }
  } catch (const Error& error) {
    fail(error);
  }
}

/// Returns false after starting a read, or pausing.
bool Connection::take_frame() {
  auto available = std::string_view(input_).substr(input_begin_, input_end_ - input_begin_);
  if (available.size() < header_size) return read_more(), false;
  std::uint32_t word = 0;
  std::memcpy(&word, available.data(), header_size);
  word = ntohl(word);
  available.remove_prefix(header_size);

  const bool is_attachment = (word & attachment_flag) != 0;
  const std::size_t size = is_attachment ? word & ~(attachment_flag | descriptor_flag) : word;
  if (const auto limit = std::min(frame_limit_, is_attachment ? max_attachment_size : max_message_size); size > limit) {
    throw Error(Code::limit, "a frame of {} bytes is over the limit of {}", size, limit);
  }
  available = available.substr(0, size);
  if (!is_attachment && available.size() < size) return read_more(), false;
  paused_ = !is_attachment && handlers_.is_ready && !handlers_.is_ready();
  if (paused_) return false;
  input_begin_ += header_size + available.size();
  if (!is_attachment) {
    handlers_.on_message(available, std::exchange(attachment_, {}));
    return true;
  }
  if ((word & descriptor_flag) != 0) attachment_.descriptor = stream_->take_descriptor();
  require_room(size);
  keep_freed_memory_for(size);
  attachment_.bytes.resize(size);
  count_buffers();
  std::ranges::copy(available, attachment_.bytes.begin());
  if (available.size() == size) return true;
  read_attachment(available.size());
  return false;
}

void Connection::send(std::string_view message, Attachment attachment) {
  HEDDLE_CHECK(message.size() <= max_message_size && attachment.bytes.size() <= max_attachment_size);
  if (!open_) return;
  keep_freed_memory_for(attachment.bytes.size());
  if (attachment.descriptor) {
    output_.push_back({"", std::move(attachment.descriptor)});
    append(header(attachment.bytes.size(), attachment_flag | descriptor_flag));
  } else if (!attachment.bytes.empty()) {
    append(header(attachment.bytes.size(), attachment_flag));
  }
  if (attachment.bytes.size() < coalesce_limit) {
    if (!attachment.bytes.empty()) append(attachment.bytes);
  } else {
    output_bytes_ += attachment.bytes.size();
    output_.push_back(std::move(attachment));
  }
  append(header(message.size(), 0));
  append(message);
  count_buffers();
  if (writing_ || std::exchange(write_due_, true)) return;
  loop_.post([self = shared_from_this()] {
    self->write_due_ = false;
    self->write_more();
  });
}

void Connection::append(std::string_view bytes) {
  if (output_.size() <= (writing_ ? 1U : 0U) || output_.back().bytes.size() >= coalesce_limit) output_.emplace_back();
  output_.back().bytes += bytes;
  output_bytes_ += bytes.size();
}

void Connection::write_more() {
  if (!open_) return;
  writing_ = !output_.empty();
  if (!writing_) {
    if (finishing_) fail(*finishing_);
    return;
  }
  const auto& piece = output_.front();
  stream_->write_some(std::string_view(piece.bytes).substr(output_sent_), piece.descriptor.get(),
                      [self = shared_from_this()](std::size_t count) {
                        // The read that is under way reports the end, after any last words of the peer's.
                        if (count == 0) return self->paused_ || self->finishing_ ? self->fail(lost()) : void();
                        self->output_.front().descriptor.reset();
                        self->output_bytes_ -= count;
                        self->count_buffers();
                        if ((self->output_sent_ += count) == self->output_.front().bytes.size()) {
                          self->output_.pop_front();
                          self->output_sent_ = 0;
                        }
                        self->write_more();
                        if (self->paused_) self->take_frames();
                      });
}

void Connection::finish(const Error& reason) {
  finishing_ = reason;
  if (output_.empty()) fail(reason);
}

void Connection::fail(const Error& reason) {
  if (!open_) return;
  const auto self = shared_from_this();
  close();
  handlers_.on_closed(reason);
}

void Connection::close() {
  open_ = false;
  count_buffers();
  stream_->close();
}

}  // namespace heddle::rpc
