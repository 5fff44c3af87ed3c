// What a container writes, and the lines that describe its logs.
#include <vector>

#include "nodemanager/logs/catalog.h"
#include "nodemanager/logs/index.h"
#include "nodemanager/logs/marks.h"
#include "test/fuzz/fuzz.h"

namespace heddle::fuzz {
namespace {

/// The bytes before the first mark, then each mark and the bytes after it.
std::vector<std::string> parse_marks(std::string_view stream, std::size_t step) {
  const std::string nonce = "n0nce";
  std::vector<std::string> parts(1);
  nm::MarkParser parser(
      nonce, {[&](std::string_view bytes) { parts.back() += bytes; },
              [&](task_marks::Kind kind, std::string_view name) {
                HEDDLE_CHECK(name.size() <= task_marks::max_name);
                parts.push_back(fmt::format("{}{}{}{}\n", task_marks::lead, nonce, static_cast<char>(kind), name));
                parts.emplace_back();
              }});
  for (std::size_t at = 0; at < stream.size(); at += step) parser.feed(stream.substr(at, step));
  parser.flush();
  return parts;
}

const Fuzzer marks("log-marks", [](std::string_view input) {
  const auto step = 1 + take_byte(input);
  const auto parts = parse_marks(input, step);
  HEDDLE_CHECK(parts == parse_marks(input, input.size()));
  std::string joined;
  for (const auto& part : parts) joined += part;
  HEDDLE_CHECK(joined == input);
  const auto mark = task_marks::encode("n0nce", task_marks::Kind::begin, input);
  HEDDLE_CHECK(parse_marks("a" + mark + "b", step) == std::vector<std::string>({"a", mark, "b"}));
});

template <class Entry>
void check_line(std::string_view line) {
  const auto entry = Entry::parse(line);
  if (!entry) return;
  const auto written = entry->line();
  HEDDLE_CHECK(written.find('\n') == written.size() - 1);
  const auto again = Entry::parse(std::string_view(written).substr(0, written.size() - 1));
  HEDDLE_CHECK(again && again->line() == written);
}

const Fuzzer lines("log-lines", [](std::string_view input) {
  const auto line = take_line(input);
  check_line<nm::IndexEntry>(line);
  check_line<nm::ContainerLog>(line);
});

}  // namespace
}  // namespace heddle::fuzz
