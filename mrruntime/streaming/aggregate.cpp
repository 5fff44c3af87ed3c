#include "mrruntime/streaming/aggregate.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "mrruntime/job/counters.h"

namespace heddle::streaming {
namespace {

/// In the order of Aggregator::Function.
const std::vector<std::string> function_names = {"LongValueSum",   "LongValueMax",   "LongValueMin",
                                                 "DoubleValueSum", "StringValueMax", "StringValueMin",
                                                 "UniqValueCount", "ValueHistogram"};
constexpr std::size_t max_quoted = 100;

}  // namespace

template <class Number>
Number Aggregator::number(std::string_view text) const {
  auto digits = trim(text);
  if (digits.starts_with('+')) digits.remove_prefix(1);
  if (const auto value = to_number<Number>(digits)) return *value;
  throw Error(Code::invalid, "aggregate needs {} for the key '{}', and got '{}'.",
              std::is_integral_v<Number> ? "a whole number" : "a number", key_.substr(0, max_quoted),
              text.substr(0, max_quoted));
}

void Aggregator::start(std::string_view key) {
  key_ = key;
  const auto name = cut(key, ":").first;
  const auto same = [&](const std::string& known) {
    return std::ranges::equal(name, known, [](char left, char right) { return (left | ' ') == (right | ' '); });
  };
  const auto found = std::ranges::find_if(function_names, same);
  if (found == function_names.end() || name.size() == key.size()) {
    throw Error(Code::invalid, "aggregate needs keys such as LongValueSum:name, and got '{}'.{}",
                key.substr(0, max_quoted), found == function_names.end() ? suggest(name, function_names) : "");
  }
  function_ = static_cast<Function>(found - function_names.begin());
  integer_ = 0;
  real_ = 0;
  counts_.clear();
  counts_size_ = 0;
}

void Aggregator::add(const Pair& record) {
  if (values_ > 0 && record.first != key_) finish();
  if (values_ == 0) start(record.first);
  const bool first = values_++ == 0;
  const auto value = record.second;
  switch (function_) {
    case Function::long_sum: mr::add_to(integer_, number<std::int64_t>(value)); break;
    case Function::long_max: integer_ = std::max(first ? INT64_MIN : integer_, number<std::int64_t>(value)); break;
    case Function::long_min: integer_ = std::min(first ? INT64_MAX : integer_, number<std::int64_t>(value)); break;
    case Function::double_sum: real_ += number<double>(value); break;
    case Function::string_max: text_ = value; break;
    case Function::string_min:
      if (first) text_ = value;
      break;
    case Function::distinct:
      if (!first && value == text_) break;
      text_ = value;
      ++integer_;
      if (combines_) out_(record);
      break;
    case Function::histogram: count(value); break;
  }
}

/// "value", or "value <TAB> how many times".
void Aggregator::count(std::string_view value) {
  const auto tab = value.rfind('\t');
  const auto name = value.substr(0, tab);
  auto entry = counts_.find(name);
  if (entry == counts_.end()) {
    constexpr std::int64_t entry_overhead = 112;
    if ((counts_size_ += std::ssize(name) + entry_overhead) > memory_) {
      throw Error(Code::limit, "the histogram '{}' has too many values for this task. Raise --memory.",
                  key_.substr(0, max_quoted));
    }
    entry = counts_.emplace(name, 0).first;
  }
  mr::add_to(entry->second, tab == std::string_view::npos ? 1 : number<std::int64_t>(value.substr(tab + 1)));
}

/// The number of distinct values, then the least, median, greatest, mean and deviation of their counts.
std::string Aggregator::histogram_report() const {
  std::vector<std::int64_t> counts;
  std::int64_t total = 0;
  for (const auto& [name, count] : counts_) mr::add_to(total, counts.emplace_back(count));
  std::ranges::sort(counts);
  const auto size = static_cast<double>(counts.size());
  const auto mean = static_cast<double>(total) / size;
  double squares = 0;
  for (const auto count : counts) squares += (static_cast<double>(count) - mean) * (static_cast<double>(count) - mean);
  return fmt::format("{}\t{}\t{}\t{}\t{}\t{}", counts.size(), counts.front(), counts[counts.size() / 2], counts.back(),
                     java_double(mean), java_double(std::sqrt(squares / size)));
}

void Aggregator::finish() {
  if (std::exchange(values_, 0) == 0) return;
  const auto give = [&](std::string_view value) { out_({combines_ ? key_ : cut(key_, ":").second, value}); };
  switch (function_) {
    case Function::double_sum: return give(java_double(real_));
    case Function::string_max:
    case Function::string_min: return give(text_);
    case Function::distinct: return combines_ ? void() : give(std::to_string(integer_));
    case Function::histogram:
      if (!combines_) return give(histogram_report());
      for (const auto& [name, count] : counts_) give(fmt::format("{}\t{}", name, count));
      return;
    default: return give(std::to_string(integer_));
  }
}

}  // namespace heddle::streaming
