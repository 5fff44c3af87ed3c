#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "heddle/task.h"

namespace heddle {

template <class Value, class Parse>
Value Settings::read(const std::string& name, Value fallback, Parse parse) const {
  const auto found = values_.find(name);
  if (found == values_.end()) return fallback;
  try {
    return parse(found->second);
  } catch (const Error& error) {
    throw error.within(prefix_ + name);
  }
}

std::string Settings::text(const std::string& name, const std::string& fallback) const {
  return read(name, fallback, [](const std::string& value) { return value; });
}

std::int64_t Settings::integer(const std::string& name, std::int64_t fallback, std::int64_t least,
                               std::int64_t most) const {
  return read(name, fallback, [&](std::string_view value) { return parse_integer(value, least, most); });
}

double Settings::real(const std::string& name, double fallback, double least, double most) const {
  return read(name, fallback, [&](std::string_view value) {
    const auto number = to_number<double>(trim(value));
    if (number && *number >= least && *number <= most) return *number;
    throw Error(Code::invalid, "'{}' is not a number from {} to {}.", value, least, most);
  });
}

bool Settings::flag(const std::string& name, bool fallback) const { return read(name, fallback, parse_bool); }

std::int64_t Settings::bytes(const std::string& name, std::int64_t fallback) const {
  return read(name, fallback, parse_bytes);
}

}  // namespace heddle
