// The forms in which an instance's command is told addresses: variables at its start, and files that stay current.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/json.h"
#include "common/process.h"
#include "wire/services_types.h"

namespace heddle::services {

/// What follows HEDDLE_ADDRESS_ for one port of a service: DB, or DB_ADMIN.
std::string variable_suffix(const std::string& service, const std::string& port);

/// HEDDLE_HOST, HEDDLE_PORT and so on.
Environment own_address_variables(const wire::ServiceSpec& spec, const wire::InstanceAddress& own);
Environment address_variables(const wire::ServicePlan& plan, const wire::AddressBook& book);
/// The content of each file in $HEDDLE_SERVICES_DIR.
std::map<std::string, std::string> address_files(const wire::ServicePlan& plan, const wire::AddressBook& book);

/// {"address", "host", "port", "ports"}
json::object describe_address(const wire::ServiceSpec& spec, const std::string& host,
                              const std::vector<std::int32_t>& ports);

}  // namespace heddle::services
