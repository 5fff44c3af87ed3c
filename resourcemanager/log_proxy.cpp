#include "resourcemanager/log_proxy.h"

#include <algorithm>

namespace heddle::rm {
namespace {

constexpr Duration node_deadline = 10s;

}  // namespace

void LogProxy::serve(rpc::Server& server, const Authorize& authorize) {
  server.on(wire::log_protocol::list_logs, {rpc::Role::user},
            [=, this](auto& call) { list(authorize(call.caller, call.request.application_id), call.reply); });
  server.on(wire::log_protocol::read_log, {rpc::Role::user}, [=, this](auto& call) {
    authorize(call.caller, ContainerId::parse(call.request.container_id).application.str());
    read(call.request, call.reply);
  });
}

void LogProxy::list(const ApplicationId& id, const rpc::Reply<wire::LogListing>& reply) {
  struct Gathering {
    wire::LogListing listing;
    std::size_t awaited = 1;
  };
  const auto gathering = std::make_shared<Gathering>();
  const auto one_less = [gathering, reply] {
    if (--gathering->awaited > 0) return;
    std::ranges::sort(gathering->listing.files, {},
                      [](const wire::LogFile& file) { return std::tie(file.container_id, file.stream); });
    reply(gathering->listing);
  };
  wire::ListLogsRequest request;
  request.application_id = id.str();
  for (const auto& node : core_.record(id).nodes) {
    auto* client = nodes_.find(node);
    if (client == nullptr) {
      gathering->listing.missing.push_back(node + " is not running");
      continue;
    }
    ++gathering->awaited;
    client->call(wire::log_protocol::list_logs, request, {node_deadline}, [=](auto& result) {
      if (result.error) gathering->listing.missing.push_back(result.error->within(node).what());
      std::ranges::move(result.response.files, std::back_inserter(gathering->listing.files));
      one_less();
    });
  }
  one_less();
}

void LogProxy::read(const wire::ReadLogRequest& request, const rpc::Reply<wire::LogChunk>& reply) {
  auto* client = nodes_.find(request.node);
  if (client == nullptr) throw Error(Code::unavailable, "the log is on {}, which is not running", request.node);
  client->call(wire::log_protocol::read_log, request, {rpc::wait_limit(request.wait_millis) + node_deadline},
               [reply](auto& result) {
                 result.error ? reply.fail(*result.error) : reply(result.response, std::move(result.attachment));
               });
}

}  // namespace heddle::rm
