// app.yaml: an application with a master of the user's own, or with declared services.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/shipping/shipment.h"
#include "common/yaml.h"
#include "wire/services_types.h"

namespace heddle::client {

struct AppFile {
  /// With services, it has no master yet.
  wire::Submission submission;
  std::optional<wire::ServicePlan> plan;
  std::string folder;
  std::vector<Yaml> files;
  std::vector<Yaml> archives;

  /// Touches no file. `path` is absolute, and `arguments` follow the command of the master or of the main services.
  static AppFile parse(const Yaml& yaml, const std::string& path, const std::vector<std::string>& arguments);
  Shipment ship() const;
};

}  // namespace heddle::client
