#include "nodemanager/isolation/cgroup_parents.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <thread>

#include "common/error.h"
#include "common/files.h"
#include "common/own_cgroups.h"
#include "common/process_tree.h"
#include "common/text.h"

namespace heddle::nm {
namespace {

constexpr const char* daemons_leaf = "heddle-daemons";
constexpr std::array controllers = {"memory", "cpu", "pids"};

bool is_writable(const std::string& path) { return ::access(path.c_str(), W_OK) == 0; }

bool lists(const std::string& path, std::string_view word) {
  const auto text = read_kernel_file(path);
  return std::ranges::count(split(trim(text), ' '), word) > 0;
}

std::vector<pid_t> members_of(const std::string& folder) {
  std::vector<pid_t> members;
  const auto text = read_kernel_file(folder + "/cgroup.procs");
  for (const auto line : split(text, '\n')) {
    if (const auto pid = to_number<pid_t>(line)) members.push_back(*pid);
  }
  return members;
}

std::vector<std::string> children_of(const std::string& folder) {
  std::vector<std::string> children;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry(folder, gone), end; !gone && entry != end; entry.increment(gone)) {
    if (std::error_code ignored; entry->is_directory(ignored)) children.push_back(entry->path());
  }
  return children;
}

/// It runs this binary as this user, or has ended.
bool is_ours(pid_t pid) {
  const auto folder = fmt::format("/proc/{}", pid);
  struct stat status{};
  if (::stat(folder.c_str(), &status) != 0) return pid != 0;  // 0 is a process of another namespace.
  std::error_code unknown;
  return status.st_uid == ::geteuid() && std::filesystem::equivalent(folder + "/exe", "/proc/self/exe", unknown);
}

/// Returns false if a process in the cgroup is in the way.
bool enable_controllers(const std::string& folder) {
  const auto control = folder + "/cgroup.subtree_control";
  return std::ranges::all_of(controllers, [&](const std::string& name) {
    return lists(control, name) || write_cgroup_file(control, "+" + name) || errno != EBUSY;
  });
}

/// Several daemons may be doing this at once, and one of them may have started another meanwhile.
void vacate(const std::string& folder) {
  const auto leaf = fmt::format("{}/{}", folder, daemons_leaf);
  constexpr int rounds = 5;
  for (int round = 0; round < rounds; ++round) {
    const auto members = members_of(folder);
    if (!std::ranges::all_of(members, is_ours) || (::mkdir(leaf.c_str(), 0755) != 0 && errno != EEXIST)) return;
    for (const pid_t pid : members) write_cgroup_file(leaf + "/cgroup.procs", std::to_string(pid));
    if (enable_controllers(folder)) return;
  }
}

CgroupParents claim_unified(std::string folder, bool may_move) {
  if (base_name(folder) == daemons_leaf) folder = parent_path(folder);
  CgroupParents parents{.unified = true};
  if (!is_writable(folder) || !is_writable(folder + "/cgroup.procs")) return parents;
  const bool is_top = !path_exists(folder + "/cgroup.type");  // The rule spares the host's top cgroup.
  if (is_top) enable_controllers(folder);
  if (!is_top && may_move && lists(folder + "/cgroup.controllers", "memory")) vacate(folder);
  if (!is_top && !members_of(folder).empty()) return parents;
  const auto place = [&](const char* name) { return lists(folder + "/cgroup.subtree_control", name) ? folder : ""; };
  return {true, place("memory"), place("cpu"), place("pids")};
}

}  // namespace

bool write_cgroup_file(const std::string& path, std::string_view value) {
  const Fd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  return file && ::write(file.get(), value.data(), value.size()) >= 0;
}

bool remove_cgroup(const std::string& folder) {
  const auto removed = [&] { return ::rmdir(folder.c_str()) == 0 || errno != EBUSY; };
  if (removed()) return true;
  write_cgroup_file(folder + "/pids.max", "0");
  write_cgroup_file(folder + "/cgroup.kill", "1");
  // An id that is still listed after its process was read has not passed to a stranger.
  std::vector<ProcessStatus> processes;
  for (const pid_t pid : members_of(folder)) {
    if (auto process = ProcessStatus::read(pid)) processes.push_back(std::move(*process));
  }
  const auto members = members_of(folder);
  for (const auto& process : processes) {
    if (std::ranges::count(members, process.pid) > 0) process.signal(SIGKILL);
  }
  for (const auto& child : children_of(folder)) remove_cgroup(child);
  return removed();
}

CgroupParents CgroupParents::claim(bool may_move) {
  const auto own = OwnCgroups::find();
  if (own.unified) return own.memory.folder.empty() ? CgroupParents() : claim_unified(own.memory.folder, may_move);
  const auto usable = [](const OwnCgroups::Place& place) { return is_writable(place.folder) ? place.folder : ""; };
  return {false, usable(own.memory), usable(own.cpu), usable(own.pids)};
}

void CgroupParents::give_back() const {
  if (!unified || folders().empty()) return;
  const auto folder = *folders().begin();
  const auto leaf = fmt::format("{}/{}", folder, daemons_leaf);
  if (members_of(leaf) != std::vector{::getpid()} || children_of(folder).size() != 1) return;
  for (const char* name : controllers) write_cgroup_file(folder + "/cgroup.subtree_control", fmt::format("-{}", name));
  if (write_cgroup_file(folder + "/cgroup.procs", "0")) ::rmdir(leaf.c_str());
}

std::set<std::string> CgroupParents::folders() const {
  std::set all = {memory, cpu, pids};
  all.erase("");
  return all;
}

std::string CgroupParents::describe() const {
  std::vector<std::string> limited;
  if (!memory.empty()) limited.emplace_back("memory");
  if (!cpu.empty()) limited.emplace_back("CPU");
  if (!pids.empty()) limited.emplace_back("processes");
  if (limited.empty()) return "process tree";
  const auto version = fmt::format("cgroup v{}", unified ? 2 : 1);
  return limited.size() == controllers.size() ? version
                                              : fmt::format("{} ({}), process tree", version, join(limited, ", "));
}

void CgroupParents::sweep(Duration patience) const {
  std::vector<File> abandoned;
  for (const auto& parent : folders()) {
    for (const auto& path : children_of(parent)) {
      if (!base_name(path).starts_with(cgroup_prefix)) continue;
      File folder(Fd(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)), path);
      struct stat status{};
      // A shared lock, so that of two sweeps both wait for the processes to end.
      if (folder && ::fstat(folder.fd(), &status) == 0 && status.st_uid == ::geteuid() &&
          ::flock(folder.fd(), LOCK_SH | LOCK_NB) == 0) {
        abandoned.push_back(std::move(folder));
      }
    }
  }
  for (const auto deadline = Clock::now() + patience;; std::this_thread::sleep_for(5ms)) {
    std::erase_if(abandoned, [](const File& folder) { return remove_cgroup(folder.path()); });
    if (abandoned.empty() || Clock::now() >= deadline) return;
  }
}

}  // namespace heddle::nm
