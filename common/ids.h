// Ids, in the shapes that Hadoop's tools parse.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace heddle {

/// application_<cluster epoch>_<sequence>
struct ApplicationId {
  std::int64_t cluster_epoch = 0;
  std::int64_t sequence = 0;

  /// Also reads the job_… form. Throws Code::invalid.
  static ApplicationId parse(std::string_view text);
  std::string str() const;
  /// job_<cluster epoch>_<sequence>
  std::string job() const;
  auto operator<=>(const ApplicationId&) const = default;
};

/// container_<cluster epoch>_<application's sequence>_<attempt>_<sequence>
struct ContainerId {
  ApplicationId application;
  std::int32_t attempt = 0;
  std::int64_t sequence = 0;

  /// Throws Code::invalid.
  static ContainerId parse(std::string_view text);
  std::string str() const;
  auto operator<=>(const ContainerId&) const = default;
};

}  // namespace heddle
