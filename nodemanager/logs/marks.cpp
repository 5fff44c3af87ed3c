#include "nodemanager/logs/marks.h"

#include <utility>

namespace heddle::nm {
namespace {

using task_marks::Kind;

bool is_kind(char c) {
  const auto kind = static_cast<Kind>(c);
  return kind == Kind::begin || kind == Kind::succeeded || kind == Kind::failed || kind == Kind::stopped;
}

}  // namespace

void MarkParser::feed(std::string_view bytes) {
  auto joined = std::exchange(held_, {});
  if (!joined.empty()) bytes = joined.append(bytes);
  const auto longest = prefix_.size() + task_marks::max_name + 2;
  for (std::size_t at = 0; (at = bytes.find(task_marks::lead, at)) != std::string_view::npos;) {
    const auto mark = bytes.substr(at, longest);
    const bool starts_well = mark.size() <= prefix_.size() ? prefix_.starts_with(mark)
                                                           : mark.starts_with(prefix_) && is_kind(mark[prefix_.size()]);
    const auto end = starts_well ? mark.find('\n') : std::string_view::npos;
    if (end != std::string_view::npos) {
      if (at > 0) events_.on_bytes(bytes.substr(0, at));
      events_.on_mark(static_cast<Kind>(mark[prefix_.size()]), mark.substr(0, end).substr(prefix_.size() + 1));
      bytes.remove_prefix(std::exchange(at, 0) + end + 1);
    } else if (starts_well && mark.size() < longest) {
      held_ = mark;
      bytes.remove_suffix(mark.size());
    } else {
      ++at;
    }
  }
  if (!bytes.empty()) events_.on_bytes(bytes);
}

void MarkParser::flush() {
  if (is_holding()) events_.on_bytes(std::exchange(held_, {}));
}

}  // namespace heddle::nm
