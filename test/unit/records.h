// Random records, and a stand-in for a task, for the tests of the data plane.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "mrruntime/formats/planning_task.h"
#include "test/unit/support.h"

namespace heddle::test {

using Records = std::vector<std::pair<std::string, std::string>>;

class Random : public std::mt19937_64 {
 public:
  using std::mt19937_64::mt19937_64;

  std::size_t below(std::size_t limit) { return (*this)() % limit; }

  std::string text(std::size_t size, std::string_view alphabet) {
    std::string made(size, '\0');
    for (char& c : made) c = alphabet.empty() ? static_cast<char>((*this)()) : alphabet[below(alphabet.size())];
    return made;
  }

  /// Keys of one of the shapes that trouble a sort: repeats, zeros, prefixes of one another, long shared starts.
  /// Each value is its record's number.
  Records records(std::size_t count) {
    const std::vector<std::string> alphabets = {"", "ab", std::string("\0\1\xff", 3), std::string(1, '\0'), "abcdefgh"};
    const auto& alphabet = alphabets[below(alphabets.size())];
    const std::vector<std::string> starts = {"", text(below(40), alphabet), text(below(300), alphabet)};
    const auto longest = 1 + below(30);
    Records made;
    for (std::size_t i = 0; i < count; ++i) {
      made.emplace_back(starts[below(starts.size())] + text(below(longest), alphabet), std::to_string(i));
    }
    return made;
  }
};

class FakeTask : public mr::PlanningTask, public detail::RecordSink {
 public:
  FakeTask() : PlanningTask(no_settings(), {}) {}

  detail::RecordSink* shuffle() override { return this; }
  void add(std::string_view key, std::string_view value) override { added.emplace_back(key, value); }
  std::size_t fold_memory() const override { return memory; }
  std::size_t record_limit() const override { return memory; }

  static const Settings& no_settings() {
    static const Settings none;
    return none;
  }

  Records added;
  std::size_t memory = 64 * mib;
};

}  // namespace heddle::test
