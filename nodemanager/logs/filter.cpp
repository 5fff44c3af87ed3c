#include "nodemanager/logs/filter.h"

#include <cctype>

#include "common/error.h"
#include "common/task_marks.h"

namespace heddle::nm {
namespace {

constexpr std::size_t max_patterns = 1000;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Each word in lower case and each number without its leading zeros, with a space before and after.
std::string words_of(std::string_view name) {
  std::string words = " ";
  for (std::size_t i = 0; i < name.size(); ++i) {
    const char c = name[i];
    const bool divides = c == '_' || c == '-' || c == ' ' || c == '.';
    if (words.back() != ' ' && (divides || is_digit(c) != is_digit(words.back()))) words += ' ';
    const bool pads = c == '0' && words.back() == ' ' && i + 1 < name.size() && is_digit(name[i + 1]);
    if (!divides && !pads) words += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  if (words.back() != ' ') words += ' ';
  return words;
}

/// A pattern may leave off numbers at the end: an attempt's, or an instance's.
bool matches(std::string_view words, const std::set<std::string, std::less<>>& patterns) {
  while (words.size() > 1) {
    if (patterns.contains(words)) return true;
    if (!is_digit(words[words.size() - 2])) break;
    words = words.substr(0, words.rfind(' ', words.size() - 2) + 1);
  }
  return false;
}

}  // namespace

LogSelection::LogSelection(const wire::LogFilter& filter) {
  if (filter.__isset.masters) masters_ = filter.masters;
  if (filter.tasks.size() > max_patterns) throw Error(Code::invalid, "give at most {} tasks at a time.", max_patterns);
  for (const auto& task : filter.tasks) tasks_.insert(words_of(task_marks::clean_name(task)));
  if (!filter.container.empty()) container_ = words_of(task_marks::clean_name(filter.container));
}

bool LogSelection::allows(const ContainerLog& container) const {
  if (masters_ && *masters_ != container.is_master) return false;
  return container_.empty() || words_of(container.id.str()).ends_with(container_);
}

bool LogSelection::allows_task(std::string_view name) const {
  if (tasks_.empty()) return true;
  const auto is_wanted = [&](const std::string& words) { return matches(words, tasks_); };
  if (is_wanted(words_of(name))) return true;
  const auto brief = short_task_name(name);
  if (brief.size() == name.size()) return false;
  return is_wanted(words_of(brief)) || is_wanted(words_of(brief.substr(1))) ||
         is_wanted(" task" + words_of(name.substr(name.find('_'))));
}

std::string_view short_task_name(std::string_view name) {
  constexpr std::string_view prefix = "attempt_";
  const auto kind = name.find_first_not_of("0123456789_", prefix.size());
  return name.starts_with(prefix) && kind != std::string_view::npos && kind > prefix.size() ? name.substr(kind) : name;
}

}  // namespace heddle::nm
