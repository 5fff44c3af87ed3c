// A container's calls to its master, which go through its node.
#pragma once

#include "thrift/client.h"
#include "thrift/container_environment.h"
#include "wire/container.h"

namespace heddle::rpc {

class MasterLink {
 public:
  MasterLink(EventLoop& loop, const ContainerEnvironment& environment)
      : loop_(loop), node_(loop, {environment.node_address}, environment.token) {}

  /// `done` takes the response. A failure is thrown from the loop.
  template <class Request, class Response, class Done>
  void call(Method<Request, Response> method, const Request& request, Done done) {
    wire::MasterCall call;
    call.method = method.name;
    call.body = encode(request);
    node_.call(wire::container_protocol::call_master, call, {no_deadline},
               [done = std::move(done)](auto& result) mutable { done(decode<Response>(result.value().body)); });
  }

  template <class Request, class Response>
  Response get(Method<Request, Response> method, const Request& request) {
    const auto response = std::make_shared<std::optional<Response>>();
    call(method, request, [response](Response answer) { *response = std::move(answer); });
    loop_.run_until([&] { return response->has_value(); });
    return std::move(response->value());
  }

 private:
  EventLoop& loop_;
  Client node_;
};

}  // namespace heddle::rpc
