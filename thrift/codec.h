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
/// Bytes from a stranger may list only so many items. What the ResourceManager stores or sends has no such limit: it
/// may hold the lists of a message that passed, without the padding that let it pass.
enum class Source : std::uint8_t { stranger, resourcemanager };
/// Throws Code::invalid.
void decode(std::string_view bytes, Struct& value, Source source = Source::stranger);

template <class Value>
Value decode(std::string_view bytes, Source source = Source::stranger) {
  Value value;
  decode(bytes, value, source);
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
  std::optional<Error> read_reply(Struct& response, Source source = Source::stranger) const;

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
