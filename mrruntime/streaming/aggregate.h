// Streaming's built-in reducer, `aggregate`. A key is "<function>:<id>".
#pragma once

#include <functional>
#include <map>
#include <string>

#include "mrruntime/streaming/layout.h"

namespace heddle::streaming {

class Aggregator {
 public:
  /// A combiner gives records that can be aggregated again. A reducer gives each id and its result.
  Aggregator(bool combines, std::int64_t memory, std::function<void(const Pair&)> out)
      : combines_(combines), memory_(memory), out_(std::move(out)) {}

  /// Records must come in the order of their keys, and a key's values in theirs.
  void add(const Pair& record);
  /// After the last record.
  void finish();

 private:
  enum class Function : std::uint8_t {
    long_sum,
    long_max,
    long_min,
    double_sum,
    string_max,
    string_min,
    distinct,
    histogram
  };

  void start(std::string_view key);
  void count(std::string_view value);
  std::string histogram_report() const;
  template <class Number>
  Number number(std::string_view text) const;

  bool combines_;
  std::int64_t memory_;
  std::function<void(const Pair&)> out_;

  std::string key_;
  Function function_{};
  std::int64_t values_ = 0;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::map<std::string, std::int64_t, std::less<>> counts_;
  std::int64_t counts_size_ = 0;
};

}  // namespace heddle::streaming
