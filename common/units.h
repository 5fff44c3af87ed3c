// Amounts as people type and read them. The parsers throw Code::invalid with an example of the right form.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/clock.h"

namespace heddle {

constexpr std::int64_t kib = 1024;
constexpr std::int64_t mib = 1024 * kib;
constexpr std::int64_t gib = 1024 * mib;

/// "512M", "2g", "2GB", "1.5 GiB" or plain bytes. Every unit is a power of 1024.
std::int64_t parse_bytes(std::string_view text);
/// As parse_bytes, but refuses less than 1M, which is always a forgotten unit.
std::int64_t parse_memory(std::string_view text);
/// "2", "0.5" or "500m".
std::int64_t parse_millicores(std::string_view text);
/// "250ms", "15s", "10m", "2h" or "7d".
Duration parse_duration(std::string_view text);
/// "true", "yes", "on" and their opposites, in any letter case.
bool parse_bool(std::string_view text);
std::int64_t parse_integer(std::string_view text, std::int64_t least, std::int64_t most);

std::string format_bytes(std::int64_t bytes);
std::string format_cores(std::int64_t millicores);
std::string format_duration(Duration duration);
/// "1 map", "2,000 maps".
std::string format_count(std::int64_t count, std::string_view noun = "");

}  // namespace heddle
