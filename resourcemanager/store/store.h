// Where the ResourceManager keeps what it has acknowledged.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace heddle::rm {

/// Values to put, by key; one that is absent deletes its key.
using Batch = std::map<std::string, std::optional<std::string>>;

struct Snapshot {
  /// Higher than that of every ResourceManager that loaded this state before.
  std::int64_t epoch = 1;
  std::map<std::string, std::string> values;

  /// The values whose keys start with `prefix`, by the rest of their keys.
  std::map<std::string, std::string_view> beneath(const std::string& prefix) const {
    std::map<std::string, std::string_view> found;
    for (auto entry = values.lower_bound(prefix); entry != values.end() && entry->first.starts_with(prefix); ++entry) {
      found.emplace_hint(found.end(), entry->first.substr(prefix.size()), entry->second);
    }
    return found;
  }
};

class Store {
 public:
  virtual ~Store() = default;
  virtual Snapshot load() = 0;
  /// All or nothing, and durable on return. Throws Code::stale if a later load() has taken the state over.
  virtual void commit(const Batch& batch, std::int64_t epoch) = 0;
};

/// Creates the database if it is missing. Refuses one of a newer format.
std::unique_ptr<Store> open_sqlite_store(const std::string& path);

}  // namespace heddle::rm
