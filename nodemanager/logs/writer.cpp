#include "nodemanager/logs/writer.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/text.h"

namespace heddle::nm {
namespace {

using task_marks::Kind;

/// While tasks come and go with little to say, the pipes are left to fill for this long. Waking for each would cost a
/// short task a good part of its time.
constexpr Duration rest = 4ms;
constexpr std::size_t little = 8 * kib;

}  // namespace

std::string LogOptions::encode() const { return fmt::format("{},{},{:d},{}", nonce, limit, followed, prefix); }

LogOptions LogOptions::decode(const std::string& argument) {
  const auto fields = split(argument, ',');
  if (fields.size() < 4) throw Error(Code::invalid, "only a NodeManager runs this command.");
  return {argument.substr(fields[3].data() - argument.data()), std::string(fields[0]),
          parse_integer(fields[1], 1, no_offset), fields[2] == "1"};
}

LogWriter::LogWriter(const LogOptions& options, Fd out, Fd err, std::function<void()> on_output)
    : streams_{Stream(options, stream_endings[0], std::move(out)), Stream(options, stream_endings[1], std::move(err))},
      on_output_(std::move(on_output)) {}

std::vector<pollfd> LogWriter::watched() const {
  std::vector<pollfd> watched;
  for (const auto& stream : streams_) {
    watched.push_back({resting_until_ ? -1 : stream.pipe(), POLLIN});
    watched.push_back({stream.pace_fifo(), POLLIN});
  }
  return watched;
}

void LogWriter::copy(std::span<const pollfd> polled) {
  if (resting_until_ && Clock::now() >= *resting_until_) resting_until_.reset();
  Stream::Taken all;
  for (auto& stream : streams_) {
    if (polled[1].revents != 0) stream.read_pace();
    const auto taken = polled[0].revents != 0 ? stream.take() : Stream::Taken();
    all = {all.bytes + taken.bytes, all.stored || taken.stored, all.marked || taken.marked};
    polled = polled.subspan(2);
  }
  if (all.stored) on_output_();
  if (all.marked && all.bytes < little) resting_until_ = Clock::now() + rest;
}

void LogWriter::finish() {
  bool stored = false;
  for (auto& stream : streams_) stored |= stream.finish();
  if (stored) on_output_();
}

LogWriter::Stream::Stream(const LogOptions& options, const char* ending, Fd pipe)
    : path_(options.prefix + ending),
      window_(options.window()),
      pipe_(std::move(pipe)),
      parser_(options.nonce, {std::bind_front(&Stream::add, this), std::bind_front(&Stream::add_mark, this)}),
      data_(parent_path(path_), base_name(path_), options.limit),
      index_(parent_path(path_), base_name(path_) + index_ending, options.limit),
      pace_(options.followed ? Pace() : unpaced) {
  ::fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
}

int LogWriter::Stream::pipe() const {
  const auto unread = std::max(data_.size() - pace_.offset, index_.size() - pace_.index_offset);
  return unread < window_ ? pipe_.get() : -1;
}

void LogWriter::Stream::read_pace() {
  std::array<Pace, 64> paces;
  const auto count = ::read(pace_fifo_.get(), paces.data(), sizeof paces) / static_cast<ssize_t>(sizeof(Pace));
  if (count > 0 && paces.at(count - 1).offset >= 0 && paces.at(count - 1).index_offset >= 0)
    pace_ = paces.at(count - 1);
}

std::size_t LogWriter::Stream::waiting_bytes() const {
  int count = 0;
  return pipe_ && ::ioctl(pipe_.get(), FIONREAD, &count) == 0 ? count : 0;
}

LogWriter::Stream::Taken LogWriter::Stream::take() {
  static std::array<char, 64 * kib> buffer;
  const auto count = ::read(pipe_.get(), buffer.data(), buffer.size());
  if (count == 0) pipe_.reset();
  if (count <= 0) return {};
  parser_.feed({buffer.data(), static_cast<std::size_t>(count)});
  // A mark enters a pipe whole.
  if (parser_.is_holding() && waiting_bytes() == 0) parser_.flush();
  return {static_cast<std::size_t>(count), store(), std::exchange(marked_, false)};
}

bool LogWriter::Stream::finish() {
  bool stored = false;
  for (auto left = waiting_bytes(); left > 0;) {
    const auto taken = take();
    stored |= taken.stored;
    left -= taken.bytes == 0 ? left : std::min(left, taken.bytes);
  }
  parser_.flush();
  return store() || stored;
}

void LogWriter::Stream::add(std::string_view bytes) {
  new_data_ += bytes;
  if (task_) task_->size += std::ssize(bytes);
  tail_ += bytes.substr(bytes.size() - std::min(bytes.size(), tail_size));
  tail_.erase(0, tail_.size() - std::min(tail_.size(), tail_size));
}

void LogWriter::Stream::add_mark(Kind kind, std::string_view name) {
  marked_ = true;
  if (task_ && task_->size > 0) {
    task_->state = kind == Kind::begin ? Kind::succeeded : kind;
    new_index_ += task_->line();
  }
  task_.reset();
  task_is_indexed_ = false;
  if (kind != Kind::begin) return;
  task_ = {data_.size() + std::ssize(new_data_), 0, kind, task_marks::clean_name(name)};
  tail_.clear();
}

bool LogWriter::Stream::store() {
  if (task_ && task_->size > 0 && !std::exchange(task_is_indexed_, true)) new_index_ += task_->line();
  if (new_data_.empty() && new_index_.empty()) return false;
  const auto size = std::max(data_.size() + std::ssize(new_data_), index_.size() + std::ssize(new_index_));
  if (!pace_fifo_ && pace_.offset != no_offset && size >= window_ / 2) listen_for_pace();
  index_.append(new_index_, pace_.index_offset);
  data_.append(new_data_, pace_.offset);
  new_index_.clear();
  new_data_.clear();
  return true;
}

/// Comes before the bytes that could fill the window are stored, so the news that they were read finds it.
void LogWriter::Stream::listen_for_pace() {
  try {
    pace_fifo_ = LogFolder::open(parent_path(path_), true)->open_fifo(base_name(path_) + pace_ending, true);
  } catch (const Error&) {
    pace_fifo_ = {};
  }
  if (!pace_fifo_) pace_ = unpaced;
}

}  // namespace heddle::nm
