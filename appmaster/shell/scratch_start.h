// A command whose node lacks the submitter's folder starts in a scratch folder, which is deleted with its container.
#pragma once

#include <optional>
#include <string>

#include "wire/run_types.h"

namespace heddle::shell {

class ScratchStart {
 public:
  /// Empty if this container started where it should.
  static std::optional<ScratchStart> find();

  /// Names the node, the folder and the cause.
  const std::string& obstacle() const { return obstacle_; }
  wire::RunWarning warning() const;
  /// Names what commands have left in the scratch folder, if anything.
  std::optional<wire::RunWarning> lost_files() const;

 private:
  std::string obstacle_;
};

}  // namespace heddle::shell
