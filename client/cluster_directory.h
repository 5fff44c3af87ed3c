// The folder that `heddle cluster up` makes: one subfolder for each daemon, and what they share.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/config.h"
#include "common/files.h"
#include "common/resources.h"
#include "thrift/certificates.h"

namespace heddle::client {

class ClusterDirectory {
 public:
  explicit ClusterDirectory(const std::string& path) : path_(absolute_path(path)) {}
  /// Throws unless `path` is a cluster's folder.
  static ClusterDirectory open(const std::string& path);

  /// Makes the folder, its CA and its secret, unless they are there. Returns a lock against another `cluster up`.
  File create() const;
  /// Makes a daemon's folder, certificate and token, unless they are there.
  void enrol(const std::string& daemon) const;

  const std::string& path() const { return path_; }
  std::string folder_of(const std::string& daemon) const { return path_ + "/" + daemon; }
  std::string log_of(const std::string& daemon) const { return folder_of(daemon) + "/daemon.log"; }
  std::string authority_file() const { return path_ + "/ca.pem"; }
  std::string config_file() const { return path_ + "/config.yaml"; }
  /// Holds the ResourceManager's TCP address while the cluster is up.
  std::string address_file() const { return folder_of(rpc::resourcemanager_name) + "/address"; }
  std::string socket() const;
  std::string local_address() const;

  Config config() const;
  std::string secret() const;
  rpc::KeyPair keys_of(const std::string& daemon) const;
  std::string token_of(const std::string& node) const;
  /// What a node was last told to offer.
  std::optional<Resources> size_of(const std::string& node) const;
  void set_size(const std::string& node, const Resources& size) const;
  std::vector<std::string> nodes() const;
  static std::string node_name(int number);

  /// Marks this process as the daemon, until the file closes. Throws if another is.
  File claim(const std::string& daemon) const;
  /// From the kernel's record of that claim, so never a stale or reused id.
  std::optional<pid_t> pid_of(const std::string& daemon) const;

 private:
  std::string path_;
};

}  // namespace heddle::client
