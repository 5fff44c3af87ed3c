// An array's indexes as people write them: "1-100:2,200".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace heddle::shell {

/// A report holds one bit for each.
constexpr std::int64_t max_tasks = 4'000'000;

/// In rising order, each once. Throws Code::invalid, or Code::limit for more than max_tasks.
std::vector<std::int64_t> parse_indexes(std::string_view text);

/// Writes rising indexes in the form that parse_indexes reads.
class IndexWriter {
 public:
  /// Past `longest` characters, the text ends in ",...".
  explicit IndexWriter(std::size_t longest = std::string::npos) : longest_(longest) {}

  void add(std::int64_t index);
  std::string finish();

 private:
  void write_run();

  std::size_t longest_;
  std::string text_;
  bool full_ = false;
  // The run that is not written yet.
  std::int64_t first_ = 0;
  std::int64_t last_ = 0;
  std::int64_t step_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace heddle::shell
