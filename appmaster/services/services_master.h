// Declared services: their master, and the process that stands beside each instance's command.
#pragma once

#include <string>

#include "wire/services_types.h"

namespace heddle::services {

/// The words after `heddle` that start them.
inline constexpr const char* master_command = "internal-services-master";
inline constexpr const char* instance_command = "internal-service";
/// The shipped file that holds the ServicePlan.
inline constexpr const char* plan_file = ".heddle-services";
/// Through ask_master, with the body {"service": NAME, "instances": COUNT}. The answer is a line for the user.
inline constexpr const char* scale_method = "scale";
/// In its answer, if the services then ask for more than the application could hold.
inline constexpr const char* some_will_wait = "Some will wait.";

/// In a container.
wire::ServicePlan read_plan();
int run_master();
/// Reserves the instance's ports, runs its command, probes it and keeps its address files current. Ends as it ends.
int run_instance();

}  // namespace heddle::services
