#include "mrruntime/streaming/key_fields.h"

#include <algorithm>

#include "mrruntime/streaming/aggregate.h"
#include "mrruntime/streaming/command_words.h"
#include "test/unit/records.h"

namespace heddle::streaming {
namespace {

using Keys = std::vector<std::string>;

Keys sorted(const std::string& options, Keys keys, const std::string& separator = " ") {
  const KeyFields fields(options, separator);
  std::ranges::stable_sort(keys, {}, [&](const std::string& key) {
    Encoder out;
    fields.encode(key, out);
    return std::string(out.bytes());
  });
  return keys;
}

TEST_CASE("hashes are those that Hadoop 3.4.2 gives") {
  CHECK(hadoop_hash("a", 1) == 0x80);
  CHECK(hadoop_hash("hello", 1) == 0x079df171);
  CHECK(hadoop_hash("é", 1) == 0xfffffc07);
  CHECK(KeyFields("-k1,1", "\t").hash("hello\tworld") == 0x05e918d2);
  CHECK(KeyFields("-k1,1", "\t").hash("é") == 0xfffff846);
  CHECK(KeyFields("", "\t").hash("é") == 0xe9);
  CHECK(KeyFields("-k1,1", "\t").hash("\xe2\x82") == hadoop_hash("\xEF\xBF\xBD", 0));
}

TEST_CASE("the quick hash equals the plain one over signed bytes") {
  test::Random random(1);
  for (std::size_t size = 0; size < 100; ++size) {
    const auto bytes = random.text(size, "");
    std::uint32_t plain = 1;
    for (const char byte : bytes) plain = 31 * plain + static_cast<std::uint32_t>(static_cast<std::int8_t>(byte));
    REQUIRE(hadoop_hash(bytes, 1) == plain);
  }
}

TEST_CASE("numbers of any length sort by value, and what is no number as zero") {
  const Keys ascending = {
      "-100000000000000000000", "-10", "-9.5", "-9.25", "-0.1", "xyz", "-0", "0.0", ".05", "007", "7.01", "10",
      "99999999999999999999"};
  auto shuffled = ascending;
  std::rotate(shuffled.begin(), shuffled.begin() + 3, shuffled.end());
  CHECK(sorted("-n", shuffled) == ascending);
}

TEST_CASE("key options select fields and bytes, and a missing field sorts first") {
  CHECK(sorted("-k2,2nr -k1,1", {"b 2", "c", "a 2", "d 10"}) == Keys{"d 10", "a 2", "b 2", "c"});
  CHECK(sorted("-k 1.2,1.2", {"ab", "ba", "c"}) == Keys{"c", "ba", "ab"});
  CHECK(sorted("-rn -k3,3", {"a::b::4", "a::b::100", "a::b::25"}, "::") == Keys{"a::b::100", "a::b::25", "a::b::4"});
  for (const auto* bad : {"-k0", "-k2,2f", "-x", "-k", "2"}) {
    CHECK(test::error_of([&] { KeyFields(bad, "\t"); }).code() == Code::invalid);
  }
}

TEST_CASE("a command's quotes group and also end words") {
  Keys words;
  for (const auto& word : command_words(R"(awk  -F'x' a"b 'c"d '' $HOME)")) words.push_back(word.text);
  CHECK(words == Keys{"awk", "-F", "x", "a", "b 'c", "d", "$HOME"});
}

TEST_CASE("doubles print as in Java") {
  CHECK(java_double(5) == "5.0");
  CHECK(java_double(2.5e7) == "2.5E7");
  CHECK(java_double(9999999.5) == "9999999.5");
  CHECK(java_double(-1e-4) == "-1.0E-4");
}

}  // namespace
}  // namespace heddle::streaming
