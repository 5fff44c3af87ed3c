// Where a command gets logs from: a ResourceManager, or the files that an embedded run has left.
#pragma once

#include <functional>
#include <memory>

#include "client/applications.h"
#include "nodemanager/logs/files.h"

namespace heddle::client {

/// The calls of logs.thrift. Each `done` runs later, on the loop.
class LogSource {
 public:
  template <class Response>
  using Done = std::function<void(rpc::Result<Response>&)>;

  explicit LogSource(Cluster& cluster) : cluster_(&cluster) {}
  /// Asks an embedded run's cluster, if there is one, until it has gone. Then calls `await_end` and reads the files.
  LogSource(nm::LogFiles files, std::unique_ptr<Cluster> embedded, std::function<void()> await_end);

  EventLoop& loop() { return cluster_ != nullptr ? cluster_->loop() : own_loop_.value(); }
  void call(const wire::FindLogNodesRequest& request, Done<wire::LogNodes> done);
  void call(const wire::ListLogsRequest& request, Done<wire::LogListing> done);
  void call(const wire::ReadLogRangesRequest& request, Done<wire::LogPieces> done);
  void call(const wire::FollowLogsRequest& request, Done<wire::LogPieces> done);

  /// Runs the loop until the call ends, and throws its error.
  template <class Response, class Request>
  Response get(const Request& request) {
    const auto result = std::make_shared<std::optional<rpc::Result<Response>>>();
    call(request, [result](rpc::Result<Response>& ended) { *result = std::move(ended); });
    loop().run_until([&] { return result->has_value(); });
    return std::move((*result)->value());
  }

 private:
  template <class Request, class Response, class Read>
  void ask(rpc::Method<Request, Response> method, const Request& request, Done<Response> done, Read read);

  std::unique_ptr<Cluster> embedded_;
  Cluster* cluster_;
  std::optional<EventLoop> own_loop_;
  std::optional<nm::LogFiles> files_;
  std::function<void()> await_end_;
  bool from_files_ = false;
};

/// Calls `on_bytes` for each stretch of a piece that is kept and `on_gap` for each that is not, in order. Takes the
/// piece's bytes off the front of `bytes`.
void unpack(const wire::LogFile& piece, std::string_view& bytes, const std::function<void(std::string_view)>& on_bytes,
            const std::function<void(std::int64_t)>& on_gap);

}  // namespace heddle::client
