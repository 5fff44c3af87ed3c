// The keys by which a node knows its callers. They come from the ResourceManager; the shuffle's thread reads them too.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "common/ids.h"
#include "thrift/identity.h"

namespace heddle::nm {

class Keyring {
 public:
  /// Starts afresh, for a new registration.
  void set_node_key(std::string key);
  void add(const ApplicationId& application, std::string key);
  void remove(const ApplicationId& application);

  rpc::Identity authenticate(const rpc::Credentials& credentials) const;
  bool is_signed(const wire::Grant& grant) const;
  /// For the container of a grant that has been checked.
  std::string token_for(const wire::Grant& grant) const;

 private:
  std::string key_of(const std::string& container) const;

  mutable std::mutex mutex_;
  std::string node_key_;
  std::map<ApplicationId, std::string> application_keys_;
};

}  // namespace heddle::nm
