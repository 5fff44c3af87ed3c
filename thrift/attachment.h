#pragma once

#include <cstddef>
#include <string>

#include "common/files.h"

namespace heddle::rpc {

/// The largest Thrift message.
constexpr std::size_t max_message_size = std::size_t{32} << 20;
/// The largest attachment. More than this moves in several calls.
constexpr std::size_t max_attachment_size = std::size_t{4} << 20;

/// Bulk bytes, or an open file, that travel beside a message and outside Thrift.
struct Attachment {
  std::string bytes;
  Fd descriptor;  ///< Only in a reply, and only on a Unix socket.
};

}  // namespace heddle::rpc
