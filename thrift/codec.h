// Thrift's compact encoding, with limits that keep a small malformed message from costing much memory or time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/error.h"
#include "common/resources.h"
#include "wire/types.h"

namespace heddle::rpc {

/// Any generated struct.
using Struct = apache::thrift::TBase;

std::string encode(const Struct& value);
/// Throws Code::invalid.
void decode(std::string_view bytes, Struct& value);

template <class Value>
Value decode(std::string_view bytes) {
  Value value;
  decode(bytes, value);
  return value;
}

/// Whole messages, as a stock Thrift client or server would write them.
std::string encode_call(std::string_view method, std::int32_t sequence, const Struct& request);
std::string encode_reply(std::string_view method, std::int32_t sequence, const Struct& response);
std::string encode_failure(std::string_view method, std::int32_t sequence, const Error& error);

/// A received message whose header has been read. It borrows `bytes`.
class Message {
 public:
  /// Throws Code::invalid.
  explicit Message(std::string_view bytes);

  const std::string& method() const { return method_; }
  std::int32_t sequence() const { return sequence_; }
  bool is_call() const { return is_call_; }

  /// Throws Code::invalid.
  void read_request(Struct& request) const;
  /// Returns the error that the server sent, or the reason that the reply cannot be read.
  std::optional<Error> read_reply(Struct& response) const;

 private:
  std::string method_;
  std::int32_t sequence_ = 0;
  bool is_call_ = false;
  std::string_view body_;
};

wire::Resources to_wire(const Resources& resources);
/// Throws Code::invalid for a negative or absurd amount.
Resources from_wire(const wire::Resources& resources);
wire::Error to_wire(const Error& error);
Error from_wire(const wire::Error& error);

}  // namespace heddle::rpc
