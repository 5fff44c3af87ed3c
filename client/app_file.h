// app.yaml: an application with a master of the user's own, or with declared services.
#pragma once

#include <string>
#include <vector>

#include "client/shipment.h"

namespace heddle::client {

struct AppFile {
  wire::Submission submission;
  Shipment shipment;

  /// `arguments` follow the master's command.
  static AppFile read(const std::string& path, const std::vector<std::string>& arguments);
};

}  // namespace heddle::client
