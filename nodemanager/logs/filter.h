// Which logs a reader wants. Names are compared as words and numbers, so that m_3 finds attempt_…_m_000003_0.
#pragma once

#include <set>
#include <string>

#include "nodemanager/logs/catalog.h"

namespace heddle::nm {

class LogSelection {
 public:
  /// Throws if the filter is past its limits.
  explicit LogSelection(const wire::LogFilter& filter);

  bool allows(const ContainerLog& container) const;
  bool allows_task(std::string_view name) const;

 private:
  std::set<std::string, std::less<>> tasks_;
  std::string container_;
  std::optional<bool> masters_;
};

/// "m_000003_0" for an attempt's id, and any other name as it is.
std::string_view short_task_name(std::string_view name);

}  // namespace heddle::nm
