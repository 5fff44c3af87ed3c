#include "appmaster/sdk/external.h"

#include <sys/stat.h>

#include "common/text.h"
#include "thrift/enum_names.h"
#include "wire/client.h"

namespace heddle::sdk {
namespace {

namespace methods = wire::client_protocol;
using State = wire::ApplicationState;

rpc::Profile find_cluster() {
  const auto folder = rpc::Profile::chosen_folder();
  if (!folder.empty()) return rpc::Profile::open(folder);
  throw Error(Code::invalid,
              "this is an ApplicationMaster. Run it with `heddle submit`, or set HEDDLE_CLUSTER to run it from here.");
}

}  // namespace

External::External()
    : profile_(find_cluster()),
      client_(loop_, profile_.endpoint, profile_.token, rpc::Client::Patience::once_connected),
      id_(environment_variable("HEDDLE_APPLICATION_ID")) {
  const auto info = id_.empty() ? submit() : get(0);
  id_ = info.id;
  // Two masters in one attempt would number their calls over each other's.
  if (info.state != State::ACCEPTED) {
    throw Error(Code::invalid, "{} is past waiting for a master. Submit another with `heddle submit --external`.", id_);
  }
  wire::AttachMasterRequest request;
  request.application_id = id_;
  const auto credentials = client_.get(methods::attach_master, request);
  environment_.container_id = credentials.container_id;
  environment_.token = credentials.token;
  environment_.resourcemanager_address = profile_.endpoint.address;
  environment_.authority = profile_.endpoint.authority;
  fmt::print(stderr, "heddle: this process is the master of {}.\n", id_);
}

wire::ApplicationInfo External::submit() {
  wire::Submission submission;
  submission.application_id = client_.get(methods::new_application, {}).application_id;
  submission.name = program_invocation_short_name;
  submission.type = "CUSTOM";
  submission.external_master = true;
  submission.umask = static_cast<std::int32_t>(::umask(0077));
  ::umask(submission.umask);
  return client_.get(methods::submit_application, submission);
}

wire::ApplicationInfo External::get(std::int64_t known_version) {
  wire::GetApplicationRequest request;
  request.application_id = id_;
  request.known_version = known_version;
  request.wait_millis = 10'000;
  return client_.get(methods::get_application, request);
}

int External::conclude() {
  auto info = get(0);
  while (info.state == State::FINISHING) info = get(info.version);
  fmt::print(stderr, "heddle: {} {}{}\n", id_, to_lower(wire::name_of(info.state)),
             info.message.empty() ? "." : ": " + printable(info.message, true));
  return info.state == State::SUCCEEDED ? 0 : 1;
}

}  // namespace heddle::sdk
