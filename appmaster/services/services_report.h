#pragma once

#include "appmaster/services/services_core.h"
#include "common/resources.h"

namespace heddle::services {

/// Its JSON has "status" and "table" for people, and "services" for programs. `limit` is the most that the
/// application could hold, if that is known.
wire::Report report_of(const ServicesCore& core, const Resources& limit);
/// A sentence, if the instances that should run now cannot all fit.
std::string shortage_of(const ServicesCore& core, const Resources& limit);

}  // namespace heddle::services
