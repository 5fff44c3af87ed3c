#include "client/app_file.h"

#include "client/app_values.h"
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

void read_files(const Yaml& yaml, const std::string& folder, Shipment& shipment) {
  for (const auto& [key, add] : {std::pair("files", &Shipment::add_file), {"archives", &Shipment::add_archive}}) {
    const auto listed = yaml.find(key);
    if (!listed) continue;
    for (const auto& item : listed->one_or_more()) {
      item.as([&, add = add](const std::string& typed) {
        const bool stands_alone = typed.empty() || typed.starts_with('/') || typed.find(":/") != std::string::npos;
        (shipment.*add)(stands_alone ? typed : fmt::format("{}/{}", folder, typed));
      });
    }
  }
}

void read_master(const Yaml& master, const std::vector<std::string>& arguments, wire::Submission& submission) {
  master.expect_keys({"command", "resources", "env"});
  submission.master.command = read_command_of(master, arguments);
  auto variables = read_variables_of(master);
  variables.merge(submission.master.environment);
  submission.master.environment = std::move(variables);
  const auto size = master.find("resources");
  submission.master_size = rpc::to_wire(size ? read_resources(*size, default_master_size) : default_master_size);
}

void read_sizes(const Yaml& containers, wire::Submission& submission) {
  for (const auto& item : containers.items()) {
    submission.container_sizes.push_back(rpc::to_wire(read_resources(item, {0, mib})));
  }
}

}  // namespace

AppFile AppFile::read(const std::string& path, const std::vector<std::string>& arguments) {
  const auto yaml = Yaml::load(path);
  yaml.expect_keys(
      {"name", "type", "queue", "priority", "attempts", "env", "files", "archives", "master", "containers"});
  const auto master = yaml.find("master");
  if (!master) yaml.fail("there is nothing to run. Add 'master:' with a command.");

  AppFile app;
  auto& submission = app.submission;
  const auto as_it_is = [](const std::string& text) { return text; };
  submission.name = default_name(absolute_path(path));
  submission.type = "CUSTOM";
  yaml.read("name", submission.name, as_it_is);
  yaml.read("type", submission.type, parse_plain_word);
  yaml.read("queue", submission.queue, as_it_is);
  yaml.read("priority", submission.priority, integer_in(-max_priority, max_priority));
  yaml.read("attempts", submission.max_attempts, integer_in(1, 99));
  submission.master.environment = read_variables_of(yaml);
  read_master(*master, arguments, submission);
  if (const auto containers = yaml.find("containers")) read_sizes(*containers, submission);

  const auto folder = parent_path(absolute_path(path));
  read_files(yaml, folder, app.shipment);
  if (app.shipment.files().empty()) submission.master.directory = folder;
  submission.master.files = app.shipment.files();
  return app;
}

}  // namespace heddle::client
