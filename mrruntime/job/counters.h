#pragma once

#include "wire/mapreduce_types.h"

namespace heddle::mr {

/// Hadoop's names for its groups.
inline constexpr const char* framework_group = "Map-Reduce Framework";
inline constexpr const char* job_group = "Job Counters ";
inline constexpr const char* input_group = "File Input Format Counters ";
inline constexpr const char* output_group = "File Output Format Counters ";

/// A task or a job keeps this many counters. It drops any more and says so, but does not fail.
constexpr std::size_t max_counters = 1000;
constexpr std::size_t max_counter_name = 128;

/// Wraps around as Hadoop's do.
inline void add_to(std::int64_t& counter, std::int64_t amount) {
  counter = static_cast<std::int64_t>(static_cast<std::uint64_t>(counter) + static_cast<std::uint64_t>(amount));
}

/// Counters within that limit.
class CounterSet {
 public:
  /// The reference stays valid.
  std::int64_t& at(std::string_view group, std::string_view name);
  void add(const wire::Counters& counters, std::int64_t sign = 1);
  const wire::Counters& all() const { return counters_; }
  /// What the summary should say, or "".
  std::string note() const;

 private:
  wire::Counters counters_;
  std::size_t size_ = 0;
  bool overflowed_ = false;
  std::int64_t dropped_ = 0;
};

std::int64_t counter_value(const wire::Counters& counters, const std::string& group, const std::string& name);

}  // namespace heddle::mr
