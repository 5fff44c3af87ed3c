#include "nodemanager/containers.h"

#include <unistd.h>

#include "common/log.h"
#include "common/text.h"
#include "thrift/codec.h"
#include "thrift/launch_spec.h"

namespace heddle::nm {
namespace {

using Reason = wire::ExitReason;

/// What a container gets of the daemon's own environment, unless its spec says otherwise.
Environment inherited_environment() {
  Environment inherited{{"PATH", "/usr/local/bin:/usr/bin:/bin"}};
  for (const char* name : {"PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ"}) {
    if (auto value = environment_variable(name); !value.empty()) inherited[name] = std::move(value);
  }
  return inherited;
}

void name_devices(const NodeTraits& traits, const wire::Grant& grant, Environment& environment) {
  // An empty list matters too: it keeps a container away from the GPUs that are others'.
  for (const auto& [resource, all] : traits.devices) {
    const auto ids = grant.devices.contains(resource) ? join(grant.devices.at(resource), ",") : "";
    std::string name;
    for (const unsigned char c : resource) name += c == '-' ? '_' : static_cast<char>(std::toupper(c));
    environment[fmt::format("HEDDLE_{}_DEVICES", name)] = ids;
    if (resource == "gpu") environment["CUDA_VISIBLE_DEVICES"] = ids;
  }
}

wire::ContainerExit stopped() {
  wire::ContainerExit exit;
  exit.reason = Reason::STOPPED;
  exit.message = "was stopped";
  return exit;
}

}  // namespace

Folders Folders::make(const std::string& directory, bool is_new) {
  // Some file systems take half a millisecond to remove a folder, and an embedded job takes ten in all.
  if (is_new) return {directory + "/cache-", directory + "/tmp-", directory + "/shuffle-", directory};
  Folders folders{directory + "/cache/", directory + "/tmp/", directory + "/shuffle/", directory};
  for (const auto& folder : {folders.scratch, folders.shuffle}) {
    remove_tree(absolute_path(folder));
    make_directory(folder);
  }
  return folders;
}

Containers::Containers(EventLoop& loop, rpc::Client& resourcemanager, LogService& logs, Options options, Events events)
    : loop_(loop),
      logs_(logs),
      options_(std::move(options)),
      events_(std::move(events)),
      base_environment_(inherited_environment()),
      cache_(loop, resourcemanager, options_.folders.cache, options_.config.nodes.cache_size),
      preparing_(loop, 1),
      removing_(loop, 1) {}

void Containers::start(const wire::Grant& grant, const wire::LaunchSpec& spec, std::string token) {
  const auto id = ContainerId::parse(grant.container_id);
  rpc::check_launch_spec(spec);
  if (finished_.contains(id.application) || when_clear_) throw Error(Code::stale, "{} has ended", id.application.str());
  auto& application = applications_[id.application];
  if (!application.spent.insert(id).second) return;
  ++application.busy;

  auto& container = containers_[id];
  container.grant = grant;
  container.spec = spec;
  container.user = own_account();
  name_devices(options_.traits, grant, container.spec.environment);
  auto& environment = container.environment = options_.node;
  environment.container_id = grant.container_id;
  environment.token = std::move(token);
  environment.size = rpc::from_wire(grant.size);
  // A short name, because programs make Unix sockets under TMPDIR, and those have short addresses.
  environment.scratch_directory = options_.folders.scratch + std::to_string(++last_folder_);
  // Heddle's own programs can tell their temporary files from the shipped ones.
  environment.files_directory = environment.scratch_directory + (spec.use_node_binary ? "" : "/work");
  environment.shuffle_directory = options_.folders.shuffle + id.application.str();

  logs_.on_accepted(id);
  events_.on_started(id, 0, grant.is_master);
  cache_.fetch(id.application.str(), container.user, spec.files,
               container.lifetime.guard(
                   [this, id](const std::optional<Error>& error) { error ? fail(id, *error) : prepare(id); }));
}

void Containers::prepare(const ContainerId& id) {
  auto& container = containers_.at(id);
  container.preparing = true;
  std::map<std::string, std::string> links;
  for (const auto& file : container.spec.files) links[file.name] = cache_.path_of(container.user, file);
  const auto directory = std::make_shared<std::string>(container.spec.directory);
  preparing_.run(
      [environment = container.environment, links = std::move(links), directory] {
        for (const auto& folder :
             {environment.shuffle_directory, environment.scratch_directory, environment.files_directory}) {
          make_directory(folder);
        }
        for (const auto& [name, target] : links)
          make_link(target, fmt::format("{}/{}", environment.files_directory, name));
        if (directory->empty() || ::access((*directory + "/.").c_str(), X_OK) != 0)
          *directory = environment.files_directory;
      },
      [this, id, directory](const std::optional<Error>& error) {
        auto& prepared = containers_.at(id);
        prepared.preparing = false;
        prepared.spec.directory = *directory;
        if (error) return fail(id, *error);
        prepared.stopping ? end(id, stopped()) : launch(id);
      });
}

void Containers::launch(const ContainerId& id) {
  auto& container = containers_.at(id);
  Environment environment = std::move(container.spec.environment);
  environment.insert(base_environment_.begin(), base_environment_.end());
  environment["TMPDIR"] = container.environment.scratch_directory;
  environment["PWD"] = container.spec.directory;
  container.environment.write(environment);
  const ShepherdOptions options{logs_.options_for(container.grant, container.spec), options_.config.nodes.stop_grace,
                                container.spec.use_node_binary, container.spec.command};
  ContainerProcess::Events events{
      [this, id, is_master = container.grant.is_master](pid_t pid) { events_.on_started(id, pid, is_master); },
      [this, id] { logs_.on_output(id); }, [this, id](wire::ContainerExit exit) { end(id, std::move(exit)); }};
  try {
    container.process = std::make_unique<ContainerProcess>(loop_, options, std::move(environment),
                                                           container.spec.directory, std::move(events));
  } catch (const Error& error) {
    fail(id, error);
  }
}

void Containers::fail(const ContainerId& id, const Error& error) {
  wire::ContainerExit exit;
  exit.reason = error.code() == Code::invalid ? Reason::NOT_RUNNABLE : Reason::LAUNCH_FAILED;
  exit.code = 126;
  exit.message = fmt::format("could not start on {}: {}", options_.node.node_name, error.what());
  log::warning("{} {}", id.str(), exit.message);
  end(id, std::move(exit));
}

void Containers::stop(const ContainerId& id) {
  const auto found = containers_.find(id);
  if (found == containers_.end()) {
    const bool never_started =
        finished_.contains(id.application) || applications_[id.application].spent.insert(id).second;
    if (never_started) report_end(id, stopped());
    return;
  }
  auto& container = found->second;
  container.stopping = true;
  if (container.process) return container.process->stop();
  if (!container.preparing) end(id, stopped());
}

void Containers::end(const ContainerId& id, wire::ContainerExit exit) {
  const auto entry = containers_.extract(id);
  if (entry.mapped().stopping) {
    exit.reason = Reason::STOPPED;
    exit.message = stopped().message;
  }
  report_end(entry.key(), std::move(exit));
  removing_.run([folder = entry.mapped().environment.scratch_directory] { remove_tree(folder); },
                [this, application = entry.key().application](const std::optional<Error>& error) {
                  log::warn_on_error(error);
                  --applications_.at(application).busy;
                  clean_if_idle(application);
                });
}

void Containers::report_end(const ContainerId& id, wire::ContainerExit exit) {
  exit.container_id = id.str();
  logs_.on_ended(exit);
  events_.on_ended(id, std::move(exit));
}

void Containers::finish(const ApplicationId& id) {
  finished_.insert(id);
  applications_[id].finishing = true;
  clean_if_idle(id);
}

void Containers::clean_if_idle(const ApplicationId& id) {
  auto& application = applications_.at(id);
  if (!application.finishing || application.busy > 0 || std::exchange(application.cleaning, true)) return;
  removing_.run([folder = options_.folders.shuffle + id.str()] { remove_tree(folder); },
                [this, id](const std::optional<Error>& error) {
                  log::warn_on_error(error);
                  cache_.release(id.str(), [this, id] {
                    applications_.erase(id);
                    events_.on_cleaned(id);
                    if (applications_.empty() && when_clear_) std::exchange(when_clear_, {})();
                  });
                });
}

void Containers::clear(std::function<void()> done) {
  if (applications_.empty()) return done();
  when_clear_ = std::move(done);
  std::vector<ContainerId> running;
  running.reserve(containers_.size());
  for (const auto& [id, container] : containers_) running.push_back(id);
  for (const auto& id : running) stop(id);
  for (auto& [id, application] : applications_) {
    application.finishing = true;
    clean_if_idle(id);
  }
}

}  // namespace heddle::nm
