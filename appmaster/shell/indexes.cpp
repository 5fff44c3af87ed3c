#include "appmaster/shell/indexes.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace heddle::shell {
namespace {

/// JSON readers hold this exactly.
constexpr std::int64_t max_index = (std::int64_t{1} << 53) - 1;

struct Range {
  std::int64_t first;
  std::int64_t last;
  std::int64_t step;
};

Range parse_range(std::string_view text) {
  const auto stepped = split(text, ':');
  const auto ends = split(stepped.front(), '-');
  const auto number = [&](std::string_view digits) {
    const auto value = to_number<std::int64_t>(trim(digits));
    if (!value || *value > max_index || stepped.size() > 2 || ends.size() > 2 || ends.size() < stepped.size()) {
      throw Error(Code::invalid, "'{}' is not an index or a range. Write them like 7, 1-100, or 0-100:5 for a step.",
                  text);
    }
    return *value;
  };
  const Range range{number(ends.front()), number(ends.back()), stepped.size() > 1 ? number(stepped.back()) : 1};
  if (range.step < 1) throw Error(Code::invalid, "the step in '{}' must be at least 1.", text);
  if (range.last < range.first) {
    throw Error(Code::invalid, "'{}' runs backwards. Write it as {}-{}.", text, range.last, range.first);
  }
  return range;
}

}  // namespace

std::vector<std::int64_t> parse_indexes(std::string_view text) {
  std::vector<Range> ranges;
  std::int64_t count = 0;
  for (const auto piece : split(text, ',')) {
    const auto& range = ranges.emplace_back(parse_range(piece));
    count += (range.last - range.first) / range.step + 1;
    if (count > max_tasks) {
      throw Error(Code::limit, "an array may have at most {}. Split it in two.", format_count(max_tasks, "task"));
    }
  }
  std::vector<std::int64_t> indexes;
  indexes.reserve(count);
  for (const auto& range : ranges) {
    for (std::int64_t i = 0; i <= (range.last - range.first) / range.step; ++i) {
      indexes.push_back(range.first + i * range.step);
    }
  }
  if (!std::ranges::is_sorted(indexes)) std::ranges::sort(indexes);
  indexes.erase(std::unique(indexes.begin(), indexes.end()), indexes.end());
  return indexes;
}

void IndexWriter::add(std::int64_t index) {
  if (full_) return;
  if (count_ >= 2 && index - last_ != step_) {
    // Two indexes make no stepped range, and the second may begin one.
    const bool pair = count_ == 2 && step_ != 1;
    if (pair) count_ = 1;
    write_run();
    count_ = pair ? 1 : 0;
    first_ = last_;
  }
  if (count_ == 0) first_ = index;
  step_ = index - last_;
  last_ = index;
  ++count_;
}

void IndexWriter::write_run() {
  if (full_ || count_ == 0) return;
  if (!text_.empty()) text_ += ',';
  full_ = text_.size() >= longest_;
  text_ += full_         ? "..."
           : count_ == 1 ? std::to_string(first_)
           : step_ == 1  ? fmt::format("{}-{}", first_, last_)
           : count_ == 2 ? fmt::format("{},{}", first_, last_)
                         : fmt::format("{}-{}:{}", first_, last_, step_);
}

std::string IndexWriter::finish() {
  write_run();
  return std::move(text_);
}

}  // namespace heddle::shell
