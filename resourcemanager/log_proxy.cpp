#include "resourcemanager/log_proxy.h"

#include <algorithm>
#include <map>

namespace heddle::rm {
namespace {

namespace methods = wire::log_protocol;

constexpr Duration node_deadline = 10s;
constexpr std::int32_t page_size = 50'000;

template <class Item>
void move_to_end(std::vector<Item>& from, std::vector<Item>& to) {
  std::ranges::move(from, std::back_inserter(to));
}

}  // namespace

template <class Request, class Response>
void LogProxy::forward(const std::string& node, rpc::Method<Request, Response> method, const Request& request,
                       std::int32_t wait_millis, const rpc::Reply<Response>& reply) {
  auto* client = nodes_.find(node);
  if (client == nullptr) throw Error(Code::unavailable, "{} is not running", node);
  client->call(method, request, {rpc::wait_limit(wait_millis) + node_deadline}, [reply, node](auto& result) {
    if (!result.error) return reply(result.response, std::move(result.attachment));
    reply.fail(result.error->is_outage() ? result.error->within(node + " does not answer") : *result.error);
  });
}

void LogProxy::serve(rpc::Server& server, const Authorize& authorize) {
  const std::vector roles{rpc::Role::user};
  server.on(methods::list_logs, roles, [=, this](auto& call) {
    const auto id = authorize(call.caller, call.request.application_id);
    list(id, std::move(call.request), call.reply);
  });
  server.on(methods::read_log, roles, [=, this](auto& call) {
    authorize(call.caller, ContainerId::parse(call.request.container_id).application.str());
    forward(call.request.node, methods::read_log, call.request, call.request.wait_millis, call.reply);
  });
  server.on(methods::read_log_ranges, roles, [=, this](auto& call) {
    call.request.application_id = authorize(call.caller, call.request.application_id).str();
    forward(call.request.node, methods::read_log_ranges, call.request, 0, call.reply);
  });
  server.on(methods::follow_logs, roles, [=, this](auto& call) {
    call.request.application_id = authorize(call.caller, call.request.application_id).str();
    forward(call.request.cursor.node, methods::follow_logs, call.request, call.request.wait_millis, call.reply);
  });
  server.on(methods::find_log_nodes, roles, [=, this](auto& call) {
    const auto id = authorize(call.caller, call.request.application_id);
    find_nodes(id, core_.record(id).info.user == call.caller.user, call.request, call.reply);
  });
}

void LogProxy::list(const ApplicationId& id, wire::ListLogsRequest request, const rpc::Reply<wire::LogListing>& reply) {
  const auto& nodes = core_.record(id).nodes;
  std::map<std::string, wire::LogCursor> cursors;
  for (auto& cursor : request.cursors) {
    if (nodes.contains(cursor.node)) cursors[cursor.node] = cursor;
  }
  if (request.cursors.empty()) {
    for (const auto& node : nodes) cursors[node].node = node;
  }
  request.application_id = id.str();
  const auto limit = request.limit > 0 ? std::min(request.limit, page_size) : page_size;
  request.limit = std::max(limit / std::max(static_cast<int>(cursors.size()), 1), 1);

  struct Gathering {
    wire::LogListing listing;
    std::size_t awaited = 1;
  };
  const auto gathering = std::make_shared<Gathering>();
  const auto one_less = [gathering, reply] {
    if (--gathering->awaited > 0) return;
    std::ranges::stable_sort(gathering->listing.files, {},
                             [](const wire::LogFile& file) { return std::tie(file.container_id, file.stream); });
    reply(gathering->listing);
  };
  for (const auto& [node, cursor] : cursors) {
    auto* client = nodes_.find(node);
    if (client == nullptr) {
      gathering->listing.missing.push_back(node + " is not running");
      continue;
    }
    ++gathering->awaited;
    request.cursors = {cursor};
    client->call(methods::list_logs, request, {node_deadline}, [=, name = node](auto& result) {
      if (result.error && result.error->code() == Code::invalid) reply.fail(*result.error);
      if (result.error) gathering->listing.missing.push_back(result.error->within(name).what());
      move_to_end(result.response.files, gathering->listing.files);
      move_to_end(result.response.missing, gathering->listing.missing);
      move_to_end(result.response.more, gathering->listing.more);
      one_less();
    });
  }
  one_less();
}

void LogProxy::find_nodes(const ApplicationId& id, bool own, const wire::FindLogNodesRequest& request,
                          const rpc::Reply<wire::LogNodes>& reply) {
  polls_.park(id, rpc::wait_limit(request.wait_millis), [=, this, known = request.known](bool must) {
    if (!core_.knows(id)) {
      reply.fail(Error(Code::not_found, "{} has left the cluster's history", id.str()));
      return true;
    }
    const auto& record = core_.record(id);
    wire::LogNodes found;
    found.ended = record.info.state > wire::ApplicationState::FINISHING;
    if (!must && !found.ended && std::ssize(record.nodes) <= known) return false;
    found.nodes.assign(record.nodes.begin(), record.nodes.end());
    found.own = own;
    reply(found);
    return true;
  });
}

}  // namespace heddle::rm
