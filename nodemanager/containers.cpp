#include "nodemanager/containers.h"

#include <algorithm>

#include "common/log.h"
#include "common/text.h"
#include "nodemanager/container_user.h"
#include "nodemanager/user_folders.h"
#include "thrift/codec.h"
#include "thrift/launch_spec.h"

namespace heddle::nm {
namespace {

using Reason = wire::ExitReason;

/// Heddle's masters and tasks are forks of their shepherd, so `ps` shows its arguments for them too.
std::string label_of(const wire::Grant& grant, const wire::LaunchSpec& spec) {
  const auto& word = spec.command.front();
  const bool is_internal = spec.use_node_binary && word.starts_with("internal-") && word.size() < 40 &&
                           std::ranges::all_of(word, [](char c) { return c == '-' || (c >= 'a' && c <= 'z'); });
  return is_internal ? fmt::format("{} {}", grant.container_id, word) : grant.container_id;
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

Containers::Containers(EventLoop& loop, rpc::Client& resourcemanager, LogService& logs, Options options, Events events)
    : loop_(loop),
      logs_(logs),
      options_(std::move(options)),
      events_(std::move(events)),
      own_(own_account()),
      cache_(loop, resourcemanager, options_.folders.cache, options_.config.nodes.cache_size),
      preparing_(loop, 1),
      looking_up_(loop, 4) {}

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
  find_user(id);
}

void Containers::find_user(const ContainerId& id) {
  if (const auto& known = applications_.at(id.application).user) return fetch_files(id, *known);
  const auto& container = containers_.at(id);
  const auto user = std::make_shared<UnixAccount>();
  const auto find = [user, name = container.grant.user, own = own_, security = options_.config.security] {
    *user = account_for(name, own, security);
  };
  const auto found = container.lifetime.guard([this, id, user](const std::optional<Error>& error) {
    error ? fail(id, *error) : fetch_files(id, applications_.at(id.application).user.emplace(*user));
  });
  // The daemon's own account needs no look-up, and so no more threads.
  (container.grant.user == own_.name ? preparing_ : looking_up_).run(find, found);
}

void Containers::fetch_files(const ContainerId& id, const UnixAccount& user) {
  auto& container = containers_.at(id);
  container.user = user;
  cache_.fetch(id.application.str(), container.user, container.spec.files,
               container.lifetime.guard(
                   [this, id](const std::optional<Error>& error) { error ? fail(id, *error) : prepare(id); }));
}

void Containers::prepare(const ContainerId& id) {
  auto& container = containers_.at(id);
  container.preparing = true;
  std::map<std::string, std::string> links;
  for (const auto& file : container.spec.files) links[file.name] = cache_.path_of(container.user, file);
  preparing_.run(
      [environment = container.environment, links = std::move(links), user = container.user] {
        make_folder_for(user, environment.shuffle_directory);
        make_folder_for(user, environment.scratch_directory);
        const ActingAs acting(user);
        make_directory(environment.files_directory);
        for (const auto& [name, target] : links)
          make_link(target, fmt::format("{}/{}", environment.files_directory, name));
      },
      [this, id](const std::optional<Error>& error) {
        auto& prepared = containers_.at(id);
        prepared.preparing = false;
        if (error) return fail(id, *error);
        prepared.stopping ? end(id, stopped()) : launch(id);
      });
}

void Containers::launch(const ContainerId& id) {
  auto& container = containers_.at(id);
  auto& environment = container.spec.environment;
  environment.merge(default_environment(container.user));
  environment["TMPDIR"] = container.environment.scratch_directory;
  container.environment.write(environment);
  const ShepherdOptions options{label_of(container.grant, container.spec),
                                logs_.options_for(container.grant, container.spec), options_.config.nodes.stop_grace,
                                container.user, static_cast<mode_t>(container.grant.umask) & 0777};
  ContainerProcess::Events events{
      [this, id, is_master = container.grant.is_master](pid_t pid) { events_.on_started(id, pid, is_master); },
      [this, id] { logs_.on_output(id); }, [this, id](wire::ContainerExit exit) { end(id, std::move(exit)); }};
  try {
    container.process = std::make_unique<ContainerProcess>(loop_, options, container.spec, std::move(events));
    environment.clear();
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
  const auto application = entry.key().application;
  remove(application, entry.mapped().environment.scratch_directory, [this, application] {
    --applications_.at(application).busy;
    clean_if_idle(application);
  });
}

void Containers::remove(const ApplicationId& id, std::string folder, std::function<void()> done) {
  auto& removing = applications_.at(id).removing;
  if (!removing) removing = std::make_unique<Workers>(loop_, 1);
  removing->run([folder = std::move(folder)] { remove_as_owner(folder); },
                [done = std::move(done)](const std::optional<Error>& error) {
                  log::warn_on_error(error);
                  done();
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
  remove(id, options_.folders.shuffle + id.str(), [this, id] {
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
