#include "nodemanager/log_service.h"

#include "common/log.h"
#include "wire/logs.h"

namespace heddle::nm {

LogService::LogService(EventLoop& loop, rpc::Server& server, std::string node, std::string directory,
                       const Config::Logs& limits)
    : node_(std::move(node)), files_(std::move(directory)), limits_(limits), polls_(loop), disk_(loop, 1) {
  server.on(wire::log_protocol::list_logs, {rpc::Role::resourcemanager}, [this](auto& call) {
    const auto listing = std::make_shared<wire::LogListing>();
    disk_.run(
        [this, listing, id = ApplicationId::parse(call.request.application_id)] { *listing = files_.list(id, node_); },
        [listing, reply = call.reply](const std::optional<Error>& error) {
          error ? reply.fail(*error) : reply(*listing);
        });
  });
  server.on(wire::log_protocol::read_log, {rpc::Role::resourcemanager}, [this](auto& call) {
    read_log(call.request, call.reply, Clock::now() + rpc::wait_limit(call.request.wait_millis));
  });
}

LogOptions LogService::options_for(const wire::Grant& grant, const wire::LaunchSpec& /*spec*/) {
  return {files_.prefix(ContainerId::parse(grant.container_id))};
}

void LogService::on_ended(const wire::ContainerExit& exit) {
  const auto id = ContainerId::parse(exit.container_id);
  running_.erase(id);
  polls_.wake(id);
}

void LogService::forget(const ApplicationId& id) {
  disk_.run([this, id] { files_.remove(id); }, log::warn_on_error);
}

/// Waits before it reads, so that output which comes during the read cannot go unnoticed.
void LogService::read_log(const wire::ReadLogRequest& request, const rpc::Reply<wire::LogChunk>& reply,
                          TimePoint until) {
  const auto id = ContainerId::parse(request.container_id);
  const bool ended = !running_.contains(id);
  const bool last_try = ended || Clock::now() >= until;
  if (!last_try) {
    polls_.park(id, until - Clock::now(), [=, this, parked = false](bool must) mutable {
      if (!std::exchange(parked, true) && !must) return false;
      disk_.run([] {}, [=, this](const auto&) { reply.waiting() ? read_log(request, reply, until) : void(); });
      return true;
    });
  }
  const auto bytes = std::make_shared<std::string>();
  disk_.run([this, request, bytes] { *bytes = files_.read(request); },
            [=](const std::optional<Error>& error) {
              if (error) return reply.fail(*error);
              wire::LogChunk chunk;
              chunk.ended = ended && bytes->size() < rpc::max_attachment_size;
              if (last_try || !bytes->empty()) reply(chunk, {std::move(*bytes)});
            });
}

}  // namespace heddle::nm
