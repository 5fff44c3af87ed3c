// A worker reports once a batch, but notes each outcome at once in a file that outlives its container. If it is killed,
// its master learns from that file which tasks had ended, and which one was running.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/files.h"
#include "thrift/client.h"
#include "thrift/container_environment.h"
#include "wire/run_types.h"

namespace heddle::shell {

class Ledger {
 public:
  explicit Ledger(const rpc::ContainerEnvironment& environment);

  void write(const wire::BatchReport& report) const;
  /// For a worker that has reported everything.
  void remove() const;

  /// `shuffle` is the shuffle service of the container's node. `done` gets nothing if the file cannot be read.
  static void read(rpc::Client& shuffle, const std::string& container,
                   std::function<void(const std::optional<wire::BatchReport>&)> done);

 private:
  File file_;
};

}  // namespace heddle::shell
