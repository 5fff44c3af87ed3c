#include "common/resources.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/units.h"

namespace heddle {
namespace {

Resources& add(Resources& total, const Resources& other, std::int64_t sign) {
  total.millicores += sign * other.millicores;
  total.memory += sign * other.memory;
  for (const auto& [name, amount] : other.named) {
    if ((total.named[name] += sign * amount) == 0) total.named.erase(name);
  }
  return total;
}

}  // namespace

Resources& Resources::operator+=(const Resources& other) { return add(*this, other, 1); }

Resources& Resources::operator-=(const Resources& other) { return add(*this, other, -1); }

bool Resources::fits_in(const Resources& room) const {
  return millicores <= room.millicores && memory <= room.memory && std::ranges::all_of(named, [&](const auto& need) {
           const auto found = room.named.find(need.first);
           return found != room.named.end() && need.second <= found->second;
         });
}

std::string Resources::str() const {
  auto text = fmt::format("{}, {}", format_cores(millicores), format_bytes(memory));
  for (const auto& [name, amount] : named) text += fmt::format(", {} {}", amount, name);
  return text;
}

}  // namespace heddle
