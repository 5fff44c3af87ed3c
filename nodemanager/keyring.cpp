#include "nodemanager/keyring.h"

#include "common/error.h"

namespace heddle::nm {

using rpc::Role;

void Keyring::set_node_key(std::string key) {
  const std::lock_guard lock(mutex_);
  node_key_ = std::move(key);
  application_keys_.clear();
}

void Keyring::add(const ApplicationId& application, std::string key) {
  const std::lock_guard lock(mutex_);
  application_keys_[application] = std::move(key);
}

void Keyring::remove(const ApplicationId& application) {
  const std::lock_guard lock(mutex_);
  application_keys_.erase(application);
}

/// A master can be quicker with its first grant than the ResourceManager is with the key, and then tries again.
std::string Keyring::key_of(const std::string& container) const {
  const auto application = ContainerId::parse(container).application;
  const auto key = application_keys_.find(application);
  if (key == application_keys_.end())
    throw Error(Code::unavailable, "{} has no containers on this node", application.str());
  return key->second;
}

rpc::Identity Keyring::authenticate(const rpc::Credentials& credentials) const {
  const std::lock_guard lock(mutex_);
  if (const auto claim = rpc::read_claim(credentials.token)) {
    const bool is_container = claim->role == Role::master || claim->role == Role::container;
    const auto key = is_container ? key_of(claim->subject) : claim->role == Role::resourcemanager ? node_key_ : "";
    if (rpc::read_token(key, credentials.token)) return *claim;
  }
  throw Error(Code::unauthenticated, "the token is not valid for this node");
}

bool Keyring::is_signed(const wire::Grant& grant) const {
  const std::lock_guard lock(mutex_);
  return rpc::grant_is_signed(node_key_, grant);
}

std::string Keyring::token_for(const wire::Grant& grant) const {
  const std::lock_guard lock(mutex_);
  return rpc::make_token(key_of(grant.container_id),
                         {grant.is_master ? Role::master : Role::container, grant.container_id, grant.user});
}

}  // namespace heddle::nm
