// The values of options: what is accepted is within its range, and reads back as the same once it is written.
#include <algorithm>
#include <cmath>

#include "appmaster/shell/indexes.h"
#include "common/ids.h"
#include "common/text.h"
#include "common/units.h"
#include "test/fuzz/fuzz.h"

namespace heddle::fuzz {
namespace {

const Fuzzer units("units", [](std::string_view input) {
  if (const auto bytes = accepted([&] { return parse_bytes(input); })) {
    HEDDLE_CHECK(*bytes >= 0 && parse_bytes(" " + to_lower(input) + "\r\n") == *bytes);
    // Sizes are shown to a tenth of their unit, and read up to tebibytes.
    if (*bytes < 1000 * kib * gib) HEDDLE_CHECK(std::abs(parse_bytes(format_bytes(*bytes)) - *bytes) <= *bytes / 19);
  }
  if (const auto millicores = accepted([&] { return parse_millicores(input); })) {
    const auto shown = format_cores(*millicores);
    HEDDLE_CHECK(*millicores >= 0 && parse_millicores(shown.substr(0, shown.find(' '))) == *millicores);
  }
  if (const auto duration = accepted([&] { return parse_duration(input); })) {
    HEDDLE_CHECK(*duration >= 0s && Clock::now() + *duration > TimePoint() && !format_duration(*duration).empty());
  }
  if (const auto number = accepted([&] { return parse_integer(input, -1000, 1'000'000); })) {
    auto shown = format_count(*number);
    std::erase(shown, ',');
    HEDDLE_CHECK(*number >= -1000 && *number <= 1'000'000 && std::stoll(std::string(input)) == std::stoll(shown));
  }
});

const Fuzzer ids("ids", [](std::string_view input) {
  const bool is_plain = input.find_first_of(std::string_view("/. \n\0", 5)) == std::string_view::npos;
  if (const auto id = accepted([&] { return ApplicationId::parse(input); })) {
    HEDDLE_CHECK(is_plain && ApplicationId::parse(id->str()) == *id && ApplicationId::parse(id->job()) == *id);
  }
  if (const auto id = accepted([&] { return ContainerId::parse(input); })) {
    HEDDLE_CHECK(is_plain && id->attempt >= 0 && ContainerId::parse(id->str()) == *id);
  }
});

const Fuzzer ranges("array-ranges", [](std::string_view input) {
  // Numbers of middling length make millions of indexes, which take seconds here. Longer ones reach the limit.
  for (std::size_t at = 0; at < input.size(); ++at) {
    const auto digits = std::min(input.find_first_not_of("0123456789", at), input.size()) - at;
    if (digits > 3 && digits < 12) return;
    at += digits;
  }
  const auto indexes = accepted([&] { return shell::parse_indexes(input); });
  if (!indexes) return;
  HEDDLE_CHECK(!indexes->empty() && indexes->front() >= 0 && std::ssize(*indexes) <= shell::max_tasks);
  HEDDLE_CHECK(std::ranges::adjacent_find(*indexes, std::greater_equal()) == indexes->end());
  shell::IndexWriter writer;
  for (const auto index : *indexes) writer.add(index);
  HEDDLE_CHECK(shell::parse_indexes(writer.finish()) == *indexes);
});

}  // namespace
}  // namespace heddle::fuzz
