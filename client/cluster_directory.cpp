#include "client/cluster_directory.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/crypto.h"
#include "common/text.h"
#include "common/units.h"
#include "resourcemanager/resource_manager.h"
#include "thrift/identity.h"

namespace heddle::client {
namespace {

const std::string resourcemanager = rpc::resourcemanager_name;

struct flock whole_file() {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  return lock;
}

void store(const std::string& path, std::string_view content) { write_file(path, content, 0600, true); }

}  // namespace

ClusterDirectory ClusterDirectory::open(const std::string& path) {
  ClusterDirectory directory(path);
  if (::access(directory.authority_file().c_str(), R_OK) == 0) return directory;
  if (errno == EACCES) throw_errno("cannot use the cluster in {}", directory.path());
  throw Error(Code::unavailable, "there is no cluster in {}. Start one with: heddle cluster up --dir {}",
              directory.path(), shell_quote(path));
}

File ClusterDirectory::create() const {
  make_directories(path_, ::geteuid() == 0 ? 0755 : 0700);
  File lock(path_, O_RDONLY | O_DIRECTORY);
  if (::flock(lock.fd(), LOCK_EX) != 0) throw_errno("cannot lock {}", path_);
  if (path_exists(authority_file())) return lock;
  make_directory(folder_of(resourcemanager));
  const auto authority = rpc::make_authority();
  store(folder_of(resourcemanager) + "/secret", to_hex(random_bytes(32)));
  store(folder_of(resourcemanager) + "/ca.key", authority.private_key);
  write_file(authority_file(), authority.certificate, 0644, true);  // Last, since it marks the folder as complete.
  return lock;
}

void ClusterDirectory::enrol(const std::string& daemon) const {
  const auto folder = folder_of(daemon);
  if (path_exists(folder + "/certificate.pem")) return;
  make_directory(folder);
  const auto keys =
      rpc::issue_certificate({read_file(authority_file()), read_file(folder_of(resourcemanager) + "/ca.key")}, daemon);
  if (daemon != resourcemanager) store(folder + "/token", rpc::make_token(secret(), {rpc::Role::node, daemon}));
  store(folder + "/key.pem", keys.private_key);
  store(folder + "/certificate.pem", keys.certificate);
}

std::string ClusterDirectory::local_address() const { return rm::local_address(path_); }

std::string ClusterDirectory::socket() const { return rm::socket_in(path_); }

Config ClusterDirectory::config() const {
  auto config = path_exists(config_file()) ? Config::parse(read_file(config_file()), config_file()) : Config();
  config.security.allow_root = true;
  return config;
}

std::string ClusterDirectory::secret() const { return read_file(folder_of(resourcemanager) + "/secret"); }

rpc::KeyPair ClusterDirectory::keys_of(const std::string& daemon) const {
  return {read_file(folder_of(daemon) + "/certificate.pem"), read_file(folder_of(daemon) + "/key.pem")};
}

std::string ClusterDirectory::token_of(const std::string& node) const { return read_file(folder_of(node) + "/token"); }

std::optional<Resources> ClusterDirectory::size_of(const std::string& node) const {
  const auto path = folder_of(node) + "/size.yaml";
  if (!path_exists(path)) return std::nullopt;
  const auto size = Config::parse(read_file(path), path).nodes;
  return Resources{size.millicores.value_or(0), size.memory.value_or(0)};
}

void ClusterDirectory::set_size(const std::string& node, const Resources& size) const {
  if (size_of(node) == size) return;
  store(folder_of(node) + "/size.yaml",
        fmt::format("nodes: {{cpus: {}m, memory: {}}}\n", size.millicores, size.memory));
}

std::string ClusterDirectory::node_name(int number) { return fmt::format("node-{}", number); }

std::vector<std::string> ClusterDirectory::nodes() const {
  std::vector<std::string> names;
  for (int number = 1; path_exists(folder_of(node_name(number)) + "/certificate.pem"); ++number)
    names.push_back(node_name(number));
  return names;
}

File ClusterDirectory::claim(const std::string& daemon) const {
  File file(folder_of(daemon) + "/lock", O_RDWR | O_CREAT);
  if (auto lock = whole_file(); ::fcntl(file.fd(), F_SETLK, &lock) == 0) return file;
  if (errno != EAGAIN && errno != EACCES) throw_errno("cannot lock {}", file.path());
  throw Error(Code::already_exists, "{} is running already in {}.", daemon, path_);
}

std::optional<pid_t> ClusterDirectory::pid_of(const std::string& daemon) const {
  const auto path = folder_of(daemon) + "/lock";
  if (!path_exists(path)) return std::nullopt;
  auto lock = whole_file();
  if (::fcntl(File(path, O_RDONLY).fd(), F_GETLK, &lock) != 0) throw_errno("cannot read {}", path);
  return lock.l_type == F_UNLCK ? std::nullopt : std::optional(lock.l_pid);
}

}  // namespace heddle::client
