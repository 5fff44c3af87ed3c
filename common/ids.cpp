#include "common/ids.h"

#include <array>
#include <limits>
#include <optional>

#include "common/error.h"
#include "common/text.h"

namespace heddle {
namespace {

/// The numbers of "<prefix>_<n>_<n>…".
template <std::size_t count>
std::optional<std::array<std::int64_t, count>> numbers_after(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  text.remove_prefix(prefix.size());
  std::array<std::int64_t, count> numbers{};
  for (auto& number : numbers) {
    if (!text.starts_with('_')) return std::nullopt;
    text.remove_prefix(1);
    const auto digits = text.substr(0, text.find('_'));
    number = to_number<std::int64_t>(digits).value_or(-1);
    if (number < 0) return std::nullopt;
    text.remove_prefix(digits.size());
  }
  if (!text.empty()) return std::nullopt;
  return numbers;
}

}  // namespace

ApplicationId ApplicationId::parse(std::string_view text) {
  const auto numbers = numbers_after<2>(text.starts_with("job") ? "job" : "application", text);
  if (!numbers) {
    throw Error(Code::invalid, "'{}' is not an application id such as application_1700000000000_0001.", text);
  }
  return {(*numbers)[0], (*numbers)[1]};
}

std::string ApplicationId::str() const { return fmt::format("application_{}_{:04}", cluster_epoch, sequence); }

std::string ApplicationId::job() const { return fmt::format("job_{}_{:04}", cluster_epoch, sequence); }

ContainerId ContainerId::parse(std::string_view text) {
  const auto numbers = numbers_after<4>("container", text);
  if (!numbers || (*numbers)[2] > std::numeric_limits<std::int32_t>::max()) {
    throw Error(Code::invalid, "'{}' is not a container id such as container_1700000000000_0001_01_000001.", text);
  }
  return {{(*numbers)[0], (*numbers)[1]}, static_cast<std::int32_t>((*numbers)[2]), (*numbers)[3]};
}

std::string ContainerId::str() const {
  return fmt::format("container_{}_{:04}_{:02}_{:06}", application.cluster_epoch, application.sequence, attempt,
                     sequence);
}

}  // namespace heddle
