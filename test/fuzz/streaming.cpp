// Streaming's command line, and the option strings within it.
#include <algorithm>
#include <cstdlib>

#include "common/text.h"
#include "mrruntime/streaming/command_line.h"
#include "mrruntime/streaming/command_words.h"
#include "mrruntime/streaming/key_fields.h"
#include "test/fuzz/fuzz.h"

namespace heddle::fuzz {
namespace {

/// One argument a line.
const Fuzzer command_line("streaming-options", [](std::string_view input) {
  // No argument can hold a NUL. -conf reads a file, which must be none outside the folder that the fuzzer runs in.
  const auto has = [lower = to_lower(input)](std::string_view text) { return lower.find(text) != std::string::npos; };
  if (has({"\0", 1}) || (has("conf") && has("/"))) return;
  std::vector<std::string> arguments;
  while (!input.empty()) arguments.emplace_back(take_line(input));
  const std::map<std::string, bool> own{{"--queue", true}, {"--detach", false}};
  const auto line = accepted([&] { return streaming::parse_command_line(arguments, own); });
  if (!line || line->help) return;
  HEDDLE_CHECK(!line->inputs.empty() && !line->output.empty());
  for (const auto& [name, value] : line->environment)
    HEDDLE_CHECK(!name.empty() && name.find('=') == std::string::npos);

  // An option means the same at the end as at the beginning.
  if (arguments.front() == "streamjob") return;
  auto before = arguments;
  before.insert(before.begin(), {"-cmdenv", "\x01=1"});
  arguments.insert(arguments.end(), {"-cmdenv", "\x01=1"});
  const auto first = streaming::parse_command_line(before, own);
  const auto last = streaming::parse_command_line(arguments, own);
  HEDDLE_CHECK(first.properties == line->properties && last.properties == line->properties);
  HEDDLE_CHECK(first.inputs == last.inputs && first.files == last.files && first.others == last.others);
});

const Fuzzer words("command-words", [](std::string_view input) {
  std::string rest(input);
  std::size_t end = 0;
  for (const auto& word : streaming::command_words(input)) {
    HEDDLE_CHECK(!word.text.empty() && word.offset >= end && input.substr(word.offset).starts_with(word.text));
    HEDDLE_CHECK(word.quoted || word.text.find_first_of(" '\"") == std::string::npos);
    end = word.offset + word.text.size();
    rest.replace(word.offset, word.text.size(), word.text.size(), ' ');
  }
  HEDDLE_CHECK(rest.find_first_not_of(" '\"") == std::string::npos);
});

std::string encoded(const streaming::KeyFields& fields, std::string_view key) {
  Encoder out;
  fields.encode(key, out);
  return std::string(out.bytes());
}

/// The lines are the options, the separator and two keys.
const Fuzzer key_fields("key-fields", [](std::string_view input) {
  const auto options = take_line(input);
  const std::string separator(take_line(input));
  const auto left = take_line(input);
  const auto right = input;
  const auto fields = accepted([&] { return streaming::KeyFields(options, separator); });
  if (!fields) return;
  const auto first = encoded(*fields, left);
  const auto second = encoded(*fields, right);
  // More bytes follow an encoded key, so none may be the beginning of another.
  HEDDLE_CHECK(first == second || (!first.starts_with(second) && !second.starts_with(first)));
  // Keys that sort as equal go to one reducer, unless they are equal only as numbers or are no UTF-8.
  const bool is_ascii = std::ranges::all_of(std::string(left) + std::string(right), [](char c) { return c >> 7 == 0; });
  const bool same_hash = fields->hash(left) == fields->hash(right);
  if (!first.empty() && first == second && is_ascii && options.find('n') == std::string::npos) HEDDLE_CHECK(same_hash);

  if (left.empty() || right.empty()) return;
  const auto order = [&](std::string_view how) {
    const streaming::KeyFields whole(how, separator);
    return encoded(whole, left) <=> encoded(whole, right);
  };
  HEDDLE_CHECK(order("-k1") == (left <=> right) && order("-r") == (right <=> left));
  if (const auto a = to_number<std::int64_t>(left), b = to_number<std::int64_t>(right); a && b) {
    HEDDLE_CHECK(order("-n") == (*a <=> *b) && order("-nr") == (*b <=> *a));
  }
});

}  // namespace
}  // namespace heddle::fuzz
