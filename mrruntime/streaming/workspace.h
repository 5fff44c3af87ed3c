// Where an attempt's scripts run: a fresh folder that holds the shipped files, and Hadoop's variables.
#pragma once

#include <map>
#include <string>

#include "common/process.h"
#include "mrruntime/task/attempt.h"

namespace heddle::streaming {

/// Replaces each ${name} that names a property, or ${env.NAME} a variable.
std::string expand_variables(std::string text, const std::map<std::string, std::string>& properties);

class Workspace {
 public:
  Workspace(mr::Attempt& task, const std::vector<InputPiece>& pieces);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  mr::Attempt& task() const { return task_; }
  const std::string& directory() const { return directory_; }
  const Environment& environment() const { return environment_; }

 private:
  std::map<std::string, std::string> task_properties(const std::vector<InputPiece>& pieces) const;

  mr::Attempt& task_;
  std::string temporary_;
  std::string directory_;
  Environment environment_;
};

}  // namespace heddle::streaming
