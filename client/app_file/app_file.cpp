#include "client/app_file/app_file.h"

#include "client/app_file/services.h"
#include "client/app_file/values.h"
#include "client/options.h"
#include "common/policy.h"
#include "common/text.h"
#include "common/units.h"

namespace heddle::client {
namespace {

const Resources default_master_size{0, 256 * mib};

/// The file's name, or its folder's if the name says nothing.
std::string default_name(const std::string& path) {
  const auto file = base_name(path);
  const auto stem = file.substr(0, file.rfind('.'));
  return stem == "app" ? base_name(parent_path(path)) : stem;
}

void read_master(const Yaml& master, const std::vector<std::string>& arguments, wire::Submission& submission) {
  master.expect_keys({"command", "resources", "env"});
  submission.master.command = read_command_of(master, arguments);
  auto variables = read_variables_of(master);
  variables.merge(submission.master.environment);
  submission.master.environment = std::move(variables);
  submission.master_size = rpc::to_wire(read_resources_of(master, default_master_size));
}

void read_sizes(const Yaml& containers, wire::Submission& submission) {
  for (const auto& item : containers.items()) {
    submission.container_sizes.push_back(rpc::to_wire(read_resources(item, {0, mib})));
  }
}

}  // namespace

AppFile AppFile::parse(const Yaml& yaml, const std::string& path, const std::vector<std::string>& arguments) {
  yaml.expect_keys({"name", "type", "queue", "priority", "attempts", "env", "files", "archives", "master", "containers",
                    "services"});
  const auto master = yaml.find("master");
  const auto services = yaml.find("services");
  const auto containers = yaml.find("containers");
  if (!master && !services) yaml.fail("there is nothing to run. Add 'master:' with a command, or 'services:'.");
  if (master && services) master->fail("declared services have a master already. Keep 'master' or 'services'.");
  if (containers && services) containers->fail("this goes with 'master'. Each service has its own 'resources'.");

  AppFile app{.folder = parent_path(path)};
  auto& submission = app.submission;
  const auto as_it_is = [](const std::string& text) { return text; };
  submission.name = default_name(path);
  submission.type = master ? "CUSTOM" : "SERVICES";
  yaml.read("name", submission.name, as_it_is);
  yaml.read("type", submission.type, parse_plain_word);
  yaml.read("queue", submission.queue, as_it_is);
  yaml.read("priority", submission.priority, integer_in(-max_priority, max_priority));
  yaml.read("attempts", submission.max_attempts, integer_in(1, 99));
  submission.master.environment = read_variables_of(yaml);
  if (master) read_master(*master, arguments, submission);
  if (containers) read_sizes(*containers, submission);
  if (services) app.plan = read_services(*services, arguments);

  if (const auto files = yaml.find("files")) app.files = files->one_or_more();
  if (const auto archives = yaml.find("archives")) app.archives = archives->one_or_more();
  if (app.files.empty() && app.archives.empty())
    (app.plan ? app.plan->directory : submission.master.directory) = app.folder;
  return app;
}

Shipment AppFile::ship() const {
  const auto beside = [&](const std::string& typed) {
    const bool stands_alone = typed.empty() || typed.starts_with('/') || typed.find(":/") != std::string::npos;
    return stands_alone ? typed : fmt::format("{}/{}", folder, typed);
  };
  Shipment shipment;
  for (const auto& file : files) file.as([&](const std::string& typed) { shipment.add_file(beside(typed)); });
  for (const auto& file : archives) file.as([&](const std::string& typed) { shipment.add_archive(beside(typed)); });
  return shipment;
}

}  // namespace heddle::client
