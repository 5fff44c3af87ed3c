#include "client/logs/line_merger.h"

#include <algorithm>

#include "common/text.h"
#include "nodemanager/logs/filter.h"

namespace heddle::client {
namespace {

/// A container with no task's name goes by its attempt and its number.
std::string prefix_of(const wire::LogFile& log) {
  const auto& id = log.container_id;
  const auto name = log.task.empty() ? std::string_view(id).substr(id.rfind('_', id.rfind('_') - 1) + 1)
                                     : nm::short_task_name(log.task);
  return "[" + printable(name) + "] ";
}

}  // namespace

void LineMerger::add(const wire::LogFile& from, std::string_view bytes) {
  const auto [entry, is_new] = sources_.try_emplace({from.container_id, from.stream});
  auto& source = entry->second;
  if (is_new || source.task != from.task) {
    end_line(source);
    source = {from.stream, from.task, options_.prefix ? prefix_of(from) : ""};
  }
  const auto whole = bytes.rfind('\n') + 1;
  if (whole > 0) {
    write_held(source);
    write(source, bytes.substr(0, whole));
  }
  source.held += bytes.substr(whole);
  source.has_grown = true;
  held_ += bytes.size() - whole;
  while (held_ > options_.most_held) {
    write_held(
        std::ranges::max_element(sources_, {}, [](const auto& each) { return each.second.held.size(); })->second);
  }
}

void LineMerger::end(const wire::LogFile& from) {
  if (const auto entry = sources_.find({from.container_id, from.stream}); entry != sources_.end()) {
    end_line(entry->second);
    sources_.erase(entry);
  }
}

void LineMerger::end_all() {
  for (auto& [key, source] : sources_) end_line(source);
  sources_.clear();
}

void LineMerger::show_waiting() {
  for (auto& [key, source] : sources_) {
    if (!std::exchange(source.has_grown, false)) write_held(source);
  }
}

void LineMerger::write(Source& source, std::string_view text) {
  auto& open = open_line(source);
  while (!text.empty()) {
    if (open != &source) {
      if (open != nullptr) write_(open->stream, "\n");
      write_(source.stream, source.prefix);
    }
    const auto end = options_.prefix ? text.find('\n') : std::string_view::npos;
    const auto lines = text.substr(0, end == std::string_view::npos ? end : end + 1);
    write_(source.stream, lines);
    text.remove_prefix(lines.size());
    open = lines.ends_with('\n') ? nullptr : &source;
  }
}

void LineMerger::write_held(Source& source) {
  held_ -= source.held.size();
  write(source, std::exchange(source.held, {}));
}

void LineMerger::end_line(Source& source) {
  write_held(source);
  if (open_line(source) == &source) write(source, "\n");
}

}  // namespace heddle::client
