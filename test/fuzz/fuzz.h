// What the fuzzers share. A fuzzer is a function of any bytes that aborts when a property fails.
#pragma once

#include <optional>
#include <string_view>
#include <type_traits>

#include "common/error.h"

namespace heddle::fuzz {

/// A static one of these makes `run` the fuzzer for `--fuzzer=NAME`, whose seeds are in seeds/NAME/.
struct Fuzzer {
  Fuzzer(const char* name, void (*run)(std::string_view input));
};

/// What `parse` returns, or nothing if it refuses as a parser should: with an Error that blames the input.
template <class Parse>
std::optional<std::invoke_result_t<Parse>> accepted(Parse parse) {
  try {
    return parse();
  } catch (const Error& error) {
    HEDDLE_CHECK(error.code() != Code::internal && *error.what() != '\0');
    return std::nullopt;
  }
}

/// Cuts the input's first byte off. It is 0 once there is none.
inline unsigned take_byte(std::string_view& input) {
  const auto byte = input.substr(0, 1);
  input.remove_prefix(byte.size());
  return byte.empty() ? 0 : static_cast<unsigned char>(byte[0]);
}

/// Cuts the input's first line off, and returns it without its end.
inline std::string_view take_line(std::string_view& input) {
  const auto line = input.substr(0, input.find('\n'));
  input.remove_prefix(std::min(line.size() + 1, input.size()));
  return line;
}

}  // namespace heddle::fuzz
