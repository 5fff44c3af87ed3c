#include "nodemanager/logs/files.h"

#include <algorithm>
#include <map>

#include "common/error.h"
#include "common/units.h"
#include "nodemanager/logs/filter.h"
#include "nodemanager/logs/index.h"
#include "thrift/attachment.h"

namespace heddle::nm {
namespace {

using State = wire::LogState;

/// What one call may spend on one stream, so that no stream starves the others and no call the other calls.
struct Allowance {
  std::int64_t bytes = 0;
  std::int64_t pieces = 0;
  std::int64_t steps = 0;  ///< Entries that are looked at, wanted or not.

  bool is_spent() const { return bytes <= 0 || pieces <= 0 || steps <= 0; }
  Allowance share(std::int64_t among) const {
    return {std::max<std::int64_t>(bytes / among, 1), std::max<std::int64_t>(pieces / among, 1),
            std::max<std::int64_t>(steps / among, 100)};
  }
};

/// Makes `piece` reach from its offset towards `to`, and notes its gaps. With `out`, appends up to `most` bytes to it.
void fill(wire::LogFile& piece, SegmentReader& stream, std::int64_t to, std::int64_t most, std::string* out) {
  auto at = piece.offset;
  while (at < to) {
    const auto got = out != nullptr ? stream.read(at, to, most, *out) : stream.kept(at, to);
    if (got.start > at) {
      auto& gap = piece.gaps.emplace_back();
      gap.offset = at;
      gap.size = got.start - at;
    }
    at = got.end;
    most -= got.end - got.start;
    if (got.start == got.end) break;
  }
  piece.size = at - piece.offset;
}

State::type state_of(const IndexEntry* entry, const ContainerLog& container) {
  if (entry == nullptr || entry->is_open()) return container.state;
  if (entry->state == task_marks::Kind::succeeded) return State::SUCCEEDED;
  return entry->state == task_marks::Kind::failed ? State::FAILED : State::STOPPED;
}

/// One page of an application's logs: first the containers that have ended, in that order, then those that run.
/// So a cursor is a place in the catalog, and a position in the few streams that are under way.
class Scan {
 public:
  struct Options {
    const wire::LogFilter& filter;
    const wire::LogCursor& cursor;
    bool by_task = true;
    bool with_bytes = true;
    std::int64_t limit = max_listed_logs;
  };

  Scan(const std::string& node, const Options& options)
      : node_(node),
        options_(options),
        selection_(options.filter),
        full_{mib, std::max<std::int64_t>(options.limit / 4, 1), 100'000},
        left_(full_) {
    result_.response.cursor.node = node;
    result_.response.cursor.catalog_offset = std::max<std::int64_t>(options.cursor.catalog_offset, 0);
    for (const auto& position : options.cursor.positions) {
      positions_[{position.container_id, position.stream}] = {std::max<std::int64_t>(position.offset, 0),
                                                              std::max<std::int64_t>(position.index_offset, 0)};
    }
  }

  LogFiles::Pieces run(const std::string& path, const LogFiles::Running& running) {
    auto& response = result_.response;
    auto wanted = running.value_or(std::vector<ContainerLog>());
    std::erase_if(wanted, [&](const ContainerLog& container) { return !selection_.allows(container); });
    if (const auto folder = LogFolder::open(path)) {
      response.more = !visit_ended(*folder, !running);
      auto rest = full_;
      rest.bytes = static_cast<std::int64_t>(rpc::max_attachment_size - result_.bytes.size());
      for (const auto& container : wanted)
        response.more |= !visit(*folder, container, rest.share(2 * std::ssize(wanted)));
    }
    response.idle = !response.more && std::ranges::count(wanted, State::RUNNING, &ContainerLog::state) == 0;
    if (removed_ > 0) {
      response.missing.push_back(
          fmt::format("{} has removed the logs of {}, for their age or to make room (logs.keep, logs.node_size)", node_,
                      format_count(removed_, "container")));
    }
    for (const auto& [key, offsets] : positions_) {
      auto& position = response.cursor.positions.emplace_back();
      position.container_id = key.first;
      position.stream = key.second;
      std::tie(position.offset, position.index_offset) = offsets;
    }
    return std::move(result_);
  }

 private:
  /// These return whether they came to the end.
  bool visit_ended(const LogFolder& folder, bool with_unlisted) {
    LineReader catalog(folder, catalog_name, result_.response.cursor.catalog_offset);
    while (const auto line = catalog.next()) {
      if (!pass(folder, ContainerLog::parse(line->text), line->end)) return false;
    }
    if (!with_unlisted) return true;
    // These stand past the catalog's end, as lines of one byte.
    auto end = catalog.size();
    for (const auto& container : Inventory::take(folder).unlisted) {
      ++end;
      if (end > result_.response.cursor.catalog_offset && !pass(folder, container, end)) return false;
    }
    return true;
  }

  bool pass(const LogFolder& folder, const std::optional<ContainerLog>& container, std::int64_t line_end) {
    if (left_.is_spent()) return false;
    --left_.steps;
    if (container && selection_.allows(*container)) {
      if (!visit(folder, *container, full_)) return false;
      for (const auto stream : streams) positions_.erase({container->id.str(), stream});
      result_.finished.push_back(container->id);
    }
    result_.response.cursor.catalog_offset = line_end;
    result_.moved = true;
    return true;
  }

  bool visit(const LogFolder& folder, const ContainerLog& container, const Allowance& allowance) {
    bool done = true;
    bool removed = false;
    for (const auto stream : streams) {
      if (options_.filter.__isset.stream && options_.filter.stream != stream) continue;
      left_.steps -= 20;
      auto& pieces = result_.response.pieces;
      const auto before = std::pair(pieces.size(), result_.bytes.size());
      try {
        SegmentReader data(folder, container.file(stream));
        const auto known = positions_.find({container.id.str(), stream});
        const auto offset = known == positions_.end() ? 0 : known->second.first;
        removed |= data.size() < container.sizes.at(stream) && offset < container.sizes.at(stream);
        if (data.exists()) done &= visit_stream(folder, container, stream, data, allowance);
      } catch (const Error& error) {
        pieces.resize(before.first);
        result_.bytes.resize(before.second);
        result_.response.missing.emplace_back(error.within(node_).what());
      }
      left_.pieces -= static_cast<std::int64_t>(pieces.size() - before.first);
      left_.bytes -= static_cast<std::int64_t>(result_.bytes.size() - before.second);
    }
    if (removed && done) ++removed_;
    return done;
  }

  bool visit_stream(const LogFolder& folder, const ContainerLog& container, wire::LogStream::type stream,
                    SegmentReader& data, Allowance allowance) {
    const auto id = container.id.str();
    auto& position = positions_[{id, stream}];
    std::optional<LineReader> index;
    if (options_.by_task) index.emplace(folder, container.file(stream) + index_ending, position.second);
    TaskWalk walk(std::move(index), position.first, position.second, data.size(), container.state != State::RUNNING);
    bool done = false;
    for (; !allowance.is_spent(); --allowance.steps, --left_.steps) {
      const auto part = walk.part();
      const auto state = state_of(part.entry, container);
      const auto& task = part.entry != nullptr ? part.entry->task : container.task;
      const bool named = selection_.allows_task(task);
      // Whether it fails is not known yet.
      if (options_.filter.failed && named && !part.complete) {
        done = true;
        break;
      }
      auto reached = part.end;
      if (named && (!options_.filter.failed || state == State::FAILED)) {
        wire::LogFile piece;
        piece.container_id = id;
        piece.stream = stream;
        piece.task = task;
        piece.state = state;
        reached = add_piece(std::move(piece), part, data, allowance);
      }
      if (!walk.advance(reached)) {
        done = reached == part.end;
        break;
      }
    }
    const std::pair reached(walk.offset(), walk.index_offset());
    result_.moved |= std::exchange(position, reached) != reached;
    return done;
  }

  std::int64_t add_piece(wire::LogFile piece, const TaskWalk::Part& part, SegmentReader& data, Allowance& allowance) {
    const auto& filter = options_.filter;
    piece.node = node_;
    piece.offset = filter.__isset.tail ? data.start_of_last_lines(part.start, part.end, filter.tail) : part.start;
    if (filter.__isset.tail) {
      const auto steps = (part.end - piece.offset) / kib;
      allowance.steps -= steps;
      left_.steps -= steps;
    }
    const auto used = std::ssize(result_.bytes);
    fill(piece, data, part.end, allowance.bytes, options_.with_bytes ? &result_.bytes : nullptr);
    allowance.bytes -= std::ssize(result_.bytes) - used;
    const auto reached = piece.offset + piece.size;
    piece.complete = part.complete && reached == part.end;
    // A follower learns from an empty piece that a last line has ended.
    if (piece.size > 0 || (options_.with_bytes && piece.complete)) {
      result_.response.pieces.push_back(std::move(piece));
      --allowance.pieces;
    }
    return reached;
  }

  static constexpr std::array streams{wire::LogStream::STDOUT, wire::LogStream::STDERR};

  const std::string& node_;
  Options options_;
  LogSelection selection_;
  Allowance full_;
  Allowance left_;  ///< Once this is spent, no more of the ended containers are begun.
  std::map<std::pair<std::string, wire::LogStream::type>, std::pair<std::int64_t, std::int64_t>> positions_;
  std::int64_t removed_ = 0;
  LogFiles::Pieces result_;
};

}  // namespace

wire::LogListing LogFiles::list(const wire::ListLogsRequest& request, const Running& running) const {
  const auto& filter = request.filter;
  const auto cursor = request.cursors.empty() ? wire::LogCursor() : request.cursors.front();
  Scan scan(node_, {filter, cursor, request.by_task || filter.failed || !filter.tasks.empty(), false,
                    request.limit > 0 ? std::min(request.limit, max_listed_logs) : max_listed_logs});
  auto page = scan.run(folder(ApplicationId::parse(request.application_id)), running).response;
  wire::LogListing listing;
  listing.files = std::move(page.pieces);
  listing.missing = std::move(page.missing);
  if (page.more) listing.more.push_back(std::move(page.cursor));
  return listing;
}

LogFiles::Pieces LogFiles::follow(const wire::FollowLogsRequest& request, const Running& running) const {
  return Scan(node_, {request.filter, request.cursor})
      .run(folder(ApplicationId::parse(request.application_id)), running);
}

LogFiles::Pieces LogFiles::read(const wire::ReadLogRangesRequest& request) const {
  const Error too_much(Code::invalid, "ask for at most {} ranges and {} at a time.", max_log_ranges,
                       format_bytes(rpc::max_attachment_size));
  if (request.ranges.size() > max_log_ranges) throw Error(too_much);
  const auto logs = LogFolder::open(folder(ApplicationId::parse(request.application_id)));
  if (!logs) throw Error(Code::not_found, "{} has no logs of {}", node_, request.application_id);
  Pieces result;
  std::map<std::pair<std::string_view, int>, SegmentReader> open;
  for (const auto& range : request.ranges) {
    if (range.offset < 0 || range.size < 0 || range.size > no_offset - range.offset) {
      throw Error(Code::invalid, "a log has no range of {} bytes at {}.", range.size, range.offset);
    }
    constexpr std::size_t max_open = 64;
    if (open.size() == max_open) open.clear();
    auto stream = open.find({range.container_id, range.stream});
    if (stream == open.end()) {
      const auto name = ContainerLog{ContainerId::parse(range.container_id)}.file(range.stream);
      stream = open.try_emplace({range.container_id, range.stream}, *logs, name).first;
    }
    auto& piece = result.response.pieces.emplace_back(range);
    piece.gaps.clear();
    fill(piece, stream->second, range.offset + range.size,
         static_cast<std::int64_t>(rpc::max_attachment_size - result.bytes.size()), &result.bytes);
    if (piece.size < range.size) throw Error(too_much);
  }
  return result;
}

wire::LogChunk LogFiles::read(const wire::ReadLogRequest& request, bool container_has_ended, std::string& bytes) const {
  const ContainerLog container{ContainerId::parse(request.container_id)};
  const auto offset = std::max<std::int64_t>(request.offset, 0);
  const auto logs = LogFolder::open(folder(container.id.application));
  std::optional<SegmentReader> stream;
  if (logs) stream.emplace(*logs, container.file(request.stream));
  wire::LogChunk chunk;
  chunk.ended = container_has_ended;
  if (!stream || !stream->exists()) {
    if (offset > 0) throw Error(Code::not_found, "{} no longer has the log of {}", node_, request.container_id);
    return chunk;
  }
  const auto got = stream->read(offset, std::max(offset, stream->size()), rpc::max_attachment_size, bytes);
  chunk.skipped = got.start - offset;
  chunk.ended = container_has_ended && got.end >= stream->size();
  return chunk;
}

}  // namespace heddle::nm
