// The `services` of app.yaml.
#pragma once

#include <string>
#include <vector>

#include "common/yaml.h"
#include "wire/services_types.h"

namespace heddle::client {

/// What a service gets if it names no cores. Its memory stays 0 if it names none, since that depends on the cluster.
constexpr std::int64_t default_service_millicores = 250;

/// `arguments` follow the commands of the main services.
wire::ServicePlan read_services(const Yaml& yaml, const std::vector<std::string>& arguments);

}  // namespace heddle::client
