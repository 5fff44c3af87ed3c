// An embedded cluster dies with its command, so its user's cache folder keeps the files that a node would. The command
// fetches them into that folder itself, and links them to where the embedded node looks first.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/shipping/shipped_file.h"

namespace heddle::client {

class EmbeddedCache {
 public:
  /// Touches nothing until it is used. It must outlive the node, which keeps its files in `node_folder`.
  EmbeddedCache(const std::string& node_folder, std::int64_t size_limit);
  ~EmbeddedCache();

  /// Returns false if the file has to be uploaded instead. `check` is called now and then, and may throw.
  bool place(ShippedFile& file, const std::function<void()>& check);

 private:
  struct State;

  std::string node_prefix_;
  std::int64_t size_limit_;
  std::unique_ptr<State> state_;
};

}  // namespace heddle::client
