// A message is refused, or holds a value that survives being written and read again. libFuzzer bounds its memory.
#include "test/fuzz/fuzz.h"
#include "thrift/codec.h"
#include "wire/client_types.h"
#include "wire/master_types.h"

namespace heddle::fuzz {
namespace {

template <class Value>
void check(const rpc::Message& message) {
  Value value;
  const auto error = message.is_call() ? std::nullopt : message.read_reply(value);
  if (error) {
    const auto again = rpc::Message(rpc::encode_failure(message.method(), 1, *error)).read_reply(value);
    HEDDLE_CHECK(again && again->code() == error->code() && std::string_view(again->what()) == error->what());
    return;
  }
  if (message.is_call() && !accepted([&] { return message.read_request(value), true; })) return;

  // Defaults are written out, so the value is compared by its bytes from here on.
  const auto bytes = rpc::encode(value);
  HEDDLE_CHECK(rpc::encode(rpc::decode<Value>(bytes)) == bytes);
  const auto call = rpc::encode_call(message.method(), message.sequence(), value);
  const rpc::Message again(call);
  Value request;
  again.read_request(request);
  HEDDLE_CHECK(again.is_call() && again.method() == message.method() && again.sequence() == message.sequence());
  HEDDLE_CHECK(rpc::encode(request) == bytes);
  HEDDLE_CHECK(!accepted([&] { return rpc::decode<Value>(std::string_view(bytes).substr(0, bytes.size() - 1)); }));
}

const Fuzzer messages("messages", [](std::string_view input) {
  const auto message = accepted([&] { return rpc::Message(input); });
  if (!message) return;
  check<wire::Hello>(*message);
  check<wire::Submission>(*message);
  check<wire::AllocateRequest>(*message);
  check<wire::AllocateResponse>(*message);
});

}  // namespace
}  // namespace heddle::fuzz
