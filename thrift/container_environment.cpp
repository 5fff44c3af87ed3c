#include "thrift/container_environment.h"

#include <array>

#include "common/ids.h"
#include "common/text.h"
#include "common/units.h"

namespace heddle::rpc {
namespace {

using Self = ContainerEnvironment;

constexpr const char* token_variable = "HEDDLE_CONTAINER_TOKEN";
constexpr const char* cpus_variable = "HEDDLE_CPUS";
constexpr const char* memory_variable = "HEDDLE_MEMORY_BYTES";
constexpr const char* embedded_variable = "HEDDLE_EMBEDDED";

constexpr std::array<std::pair<const char*, std::string Self::*>, 11> text_variables = {{
    {"HEDDLE_CONTAINER_ID", &Self::container_id},
    {token_variable, &Self::token},
    {"HEDDLE_NODE", &Self::node_name},
    {"HEDDLE_NODE_ADDRESS", &Self::node_address},
    {"HEDDLE_SHUFFLE_ADDRESS", &Self::shuffle_address},
    {"HEDDLE_TUNNEL_ADDRESS", &Self::tunnel_address},
    {"HEDDLE_RESOURCEMANAGER_ADDRESS", &Self::resourcemanager_address},
    {"HEDDLE_CA_FILE", &Self::authority},
    {"HEDDLE_SCRATCH_DIR", &Self::scratch_directory},
    {"HEDDLE_FILES_DIR", &Self::files_directory},
    {"HEDDLE_SHUFFLE_DIR", &Self::shuffle_directory},
}};

}  // namespace

ContainerEnvironment ContainerEnvironment::read() {
  ContainerEnvironment self;
  for (const auto& [name, member] : text_variables) self.*member = environment_variable(name);
  if (self.token.empty()) throw Error(Code::invalid, "this command runs only inside a Heddle container.");
  self.size = {parse_millicores(environment_variable(cpus_variable)),
               parse_bytes(environment_variable(memory_variable))};
  self.embedded = environment_variable(embedded_variable) == "1";
  return self;
}

void ContainerEnvironment::write(Environment& environment) const {
  for (const auto& [name, member] : text_variables) environment[name] = this->*member;
  environment["HEDDLE_APPLICATION_ID"] = ContainerId::parse(container_id).application.str();
  environment[cpus_variable] = fmt::format("{}", static_cast<double>(size.millicores) / 1000);
  environment[memory_variable] = std::to_string(size.memory);
  environment[embedded_variable] = embedded ? "1" : "0";
}

void ContainerEnvironment::remove_secrets(Environment& environment) { environment.erase(token_variable); }

Endpoint ContainerEnvironment::control_endpoint(const std::string& node, const std::string& address) const {
  return {node == node_name ? node_address : address, node, authority, tunnel_address};
}

Endpoint ContainerEnvironment::shuffle_endpoint(const std::string& node, const std::string& address, bool bulk) const {
  return {node == node_name ? shuffle_address : address, node, authority, bulk ? "" : tunnel_address};
}

}  // namespace heddle::rpc
