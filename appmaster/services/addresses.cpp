#include "appmaster/services/addresses.h"

#include "appmaster/sdk/ports.h"
#include "common/error.h"
#include "common/text.h"

namespace heddle::services {
namespace {

/// Calls `each` with the names of each service and port, and the addresses of its ready instances.
template <class Each>
void for_each_port(const wire::ServicePlan& plan, const wire::AddressBook& book, Each each) {
  for (int service = 0; service < std::ssize(plan.services); ++service) {
    const auto& spec = plan.services[service];
    for (std::size_t port = 0; port < spec.ports.size(); ++port) {
      std::vector<std::string> addresses;
      for (const auto& instance : book.instances) {
        if (instance.service_index != service || !instance.ready) continue;
        addresses.push_back(sdk::address_of(instance.host, instance.ports.at(port)));
      }
      each(spec.name, spec.ports[port], addresses);
    }
  }
}

}  // namespace

std::string variable_suffix(const std::string& service, const std::string& port) {
  auto name = port.empty() ? service : fmt::format("{}_{}", service, port);
  for (char& c : name) c = c == '-' ? '_' : static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return name;
}

Environment own_address_variables(const wire::ServiceSpec& spec, const wire::InstanceAddress& own) {
  Environment variables{{"HEDDLE_HOST", own.host}};
  for (std::size_t port = 0; port < spec.ports.size(); ++port) {
    variables[variable_suffix("HEDDLE_PORT", spec.ports[port])] = std::to_string(own.ports.at(port));
  }
  return variables;
}

Environment address_variables(const wire::ServicePlan& plan, const wire::AddressBook& book) {
  Environment variables;
  for_each_port(plan, book, [&](const auto& service, const auto& port, const auto& addresses) {
    variables["HEDDLE_ADDRESS_" + variable_suffix(service, port)] = addresses.empty() ? "" : addresses.front();
    variables["HEDDLE_ADDRESSES_" + variable_suffix(service, port)] = join(addresses, ",");
  });
  return variables;
}

std::map<std::string, std::string> address_files(const wire::ServicePlan& plan, const wire::AddressBook& book) {
  std::map<std::string, std::string> files;
  for_each_port(plan, book, [&](const auto& service, const auto& port, const auto& addresses) {
    files[port.empty() ? service : fmt::format("{}@{}", service, port)] =
        addresses.empty() ? "" : join(addresses, "\n") + "\n";
  });
  json::object all;
  for (const auto& spec : plan.services) all[spec.name].emplace_array();
  for (const auto& instance : book.instances) {
    const auto& spec = plan.services.at(instance.service_index);
    auto fields = describe_address(spec, instance.host, instance.ports);
    fields["instance"] = instance.instance;
    fields["ready"] = instance.ready;
    all[spec.name].get_array().push_back(std::move(fields));
  }
  files["all.json"] = json::serialize(all) + "\n";
  return files;
}

json::object describe_address(const wire::ServiceSpec& spec, const std::string& host,
                              const std::vector<std::int32_t>& ports) {
  json::object named;
  for (std::size_t port = 1; port < ports.size(); ++port) named[spec.ports.at(port)] = ports[port];
  return {{"address", sdk::address_of(host, ports.at(0))}, {"host", host}, {"port", ports[0]}, {"ports", named}};
}

}  // namespace heddle::services
