#pragma once

#include <string_view>

namespace heddle::rpc {

/// The build makes one constant of this type for each method in the IDL: wire::client_protocol::list_nodes.
template <class RequestType, class ResponseType>
struct Method {
  using Request = RequestType;
  using Response = ResponseType;
  std::string_view name;
};

}  // namespace heddle::rpc
