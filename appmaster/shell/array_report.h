// What an array's master says of it. docs/running-commands.md lists the fields.
#pragma once

#include "appmaster/shell/array_core.h"
#include "appmaster/shell/array_tasks.h"
#include "appmaster/shell/warnings.h"

namespace heddle::shell {

/// Stays under 1 MiB however the tasks failed. A `last` report accounts for every task that has ended.
wire::Report array_report(const wire::RunPlan& plan, const ArrayTasks& tasks, const ArrayCore& core,
                          const Warnings& warnings, bool last);

}  // namespace heddle::shell
