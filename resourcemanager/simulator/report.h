// Outcomes for people and for scripts. Each function takes one outcome, or several to compare.
#pragma once

#include <string>
#include <vector>

#include "common/json.h"
#include "resourcemanager/simulator/simulation.h"

namespace heddle::simulator {

/// By the nearest rank; 0 for no values.
double percentile(const std::vector<double>& sorted, double fraction);

/// One line about the whole run.
std::string headline(const Outcome& outcome);
/// The first row is the heading. The same queue's rows are together.
std::vector<std::vector<std::string>> table_rows(const std::vector<Outcome>& outcomes);
/// The first outcome, with the others under "compared".
json::object to_json(const std::vector<Outcome>& outcomes);
/// A page that needs no script and no other file.
std::string to_html(const std::vector<Outcome>& outcomes, const std::string& workload);

}  // namespace heddle::simulator
