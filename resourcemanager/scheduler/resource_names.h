#pragma once

#include <string>
#include <vector>

#include "common/error.h"
#include "common/resources.h"
#include "common/text.h"
#include "resourcemanager/scheduler/vector.h"

namespace heddle::scheduler {

/// Which resource each position of a Vector stands for.
class ResourceNames {
 public:
  const std::vector<std::string>& all() const { return names_; }
  /// -1 for a name that it has not met.
  int find(const std::string& name) const {
    const auto found = std::ranges::find(names_, name);
    return found == names_.end() ? -1 : static_cast<int>(found - names_.begin());
  }

  /// Learns any new names.
  Vector learn(const Resources& resources) {
    auto names = resources.named.empty() ? std::vector<std::string>() : names_;
    for (const auto& [name, amount] : resources.named) {
      if (find(name) < 0) names.push_back(name);
    }
    if (names.size() > max_resources) {
      throw Error(Code::limit, "a cluster can have {} kinds of resource, and these are more: {}.", max_resources,
                  join(names, ", "));
    }
    if (names.size() > names_.size()) names_ = std::move(names);
    return to_vector(resources);
  }

  /// Leaves out names that it has not met.
  Vector to_vector(const Resources& resources) const {
    Vector vector{{resources.millicores, resources.memory}};
    for (const auto& [name, amount] : resources.named) {
      if (const int r = find(name); r >= 2) vector[r] = amount;
    }
    return vector;
  }

  Resources to_resources(const Vector& vector) const {
    Resources resources{vector[0], vector[1]};
    for (int r = 2; r < std::ssize(names_); ++r) {
      if (vector[r] != 0) resources.named[names_[r]] = vector[r];
    }
    return resources;
  }

 private:
  std::vector<std::string> names_ = {"cpus", "memory"};
};

}  // namespace heddle::scheduler
