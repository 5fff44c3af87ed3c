#include "heddle/encoding.h"

#include <cmath>
#include <limits>

#include "heddle/output.h"
#include "test/unit/records.h"

namespace heddle {
namespace {

template <class T>
std::string bytes_of(const T& value) {
  Encoder out;
  return std::string(detail::encode<T>(out, value));
}

/// `plain` gives a value that orders as a T should.
template <class T, class Make, class Plain = std::identity>
void check_order_and_round_trip(Make make, Plain plain = {}) {
  int wrong = 0;
  for (int round = 0; round < 3000; ++round) {
    const T left = make();
    const T right = make();
    const auto bytes = bytes_of(left);
    Decoder in;
    wrong += plain(detail::decode<T>(in, bytes)) == plain(left) ? 0 : 1;
    wrong += (bytes < bytes_of(right)) == (plain(left) < plain(right)) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("every encoding reads back, and sorts as its type does") {
  test::Random random(1);
  const auto integer = [&] { return static_cast<std::int64_t>(random()) >> random.below(64); };
  const auto real = [&] {
    return std::ldexp(static_cast<double>(integer()), static_cast<int>(random.below(200)) - 100);
  };
  const auto text = [&] { return random.text(random.below(12), std::string_view("\0\1\2a\xff", 5)); };
  check_order_and_round_trip<std::int64_t>(integer);
  check_order_and_round_trip<std::uint64_t>([&] { return static_cast<std::uint64_t>(integer()); });
  check_order_and_round_trip<std::int8_t>([&] { return static_cast<std::int8_t>(random()); });
  check_order_and_round_trip<double>(real);
  check_order_and_round_trip<float>([&] { return static_cast<float>(integer()); });
  check_order_and_round_trip<std::tuple<std::string, std::int64_t, std::string>>(
      [&] { return std::tuple(text().substr(0, 2), integer() % 3, text()); });
  check_order_and_round_trip<std::vector<std::string>>([&] {
    std::vector<std::string> items(random.below(3));
    for (auto& item : items) item = text().substr(0, 2);
    return items;
  });
  using Mixed = std::tuple<Descending<std::int64_t>, std::string>;
  check_order_and_round_trip<Mixed>(
      [&] { return Mixed(integer() % 200, text()); },
      [](const Mixed& key) { return std::pair(-std::get<0>(key).value, std::get<1>(key)); });
}

TEST_CASE("descending strings put the longer of two that share a start first") {
  using Key = Descending<std::string>;
  CHECK(bytes_of(Key("ab")) < bytes_of(Key("a")));
  CHECK(bytes_of(Key(std::string("a\0", 2))) < bytes_of(Key("a")));
  Decoder in;
  CHECK(detail::decode<Key>(in, bytes_of(Key(std::string("a\0b", 3)))).value == std::string("a\0b", 3));
}

TEST_CASE("both zeros are one key, and NaN sorts after infinity") {
  CHECK(bytes_of(0.0) == bytes_of(-0.0));
  CHECK(bytes_of(std::nan("1")) == bytes_of(-std::nan("2")));
  CHECK(bytes_of(std::numeric_limits<double>::infinity()) < bytes_of(std::nan("")));
}

TEST_CASE("a group's prefix is the encoding of its first fields") {
  using Key = std::tuple<std::string, int, std::string>;
  CHECK(Encoding<Key>::prefix_size<1>(bytes_of(Key("ab", 500, "c"))) == 3);
  CHECK(Encoding<Key>::prefix_size<2>(bytes_of(Key("ab", 500, "c"))) == 6);
}

TEST_CASE("text output joins fields with tabs and items with commas") {
  CHECK(detail::to_text(std::tuple(std::string("a"), -3, 0.5, std::vector{1, 2}, Descending(true))) ==
        "a\t-3\t0.5\t1,2\ttrue");
}

}  // namespace
}  // namespace heddle
