#include "nodemanager/relay.h"

#include "common/units.h"
#include "wire/container.h"

namespace heddle::nm {
namespace {

constexpr std::size_t max_call_size = 8 * mib;

std::size_t size_of(const wire::MasterCall& call) { return call.method.size() + call.body.size() + kib; }

}  // namespace

// Numbers start from the clock, so that they still rise after this daemon restarts.
Relay::Relay(EventLoop& loop, rpc::Server& server) : last_number_(wall_millis() << 16), masters_(loop) {
  namespace methods = wire::container_protocol;
  server.on(methods::call_master, {rpc::Role::container}, [this](auto& call) {
    if (call.request.body.size() + call.request.method.size() > max_call_size) {
      throw Error(Code::limit, "a call to the master may hold at most {}", format_bytes(max_call_size));
    }
    const auto attempt = attempt_of(ContainerId::parse(call.caller.subject));
    if (!bytes_of_.contains(call.caller.subject))
      throw Error(Code::stale, "{} does not run on this node", call.caller.subject);
    auto& bytes = bytes_of_.at(call.caller.subject);
    if (bytes > 2 * max_call_size)
      throw Error(Code::limit, "this container's master has yet to answer {} of its calls",
                  format_bytes(2 * max_call_size));
    bytes += size_of(call.request);
    auto& waiting = waiting_[{attempt, ++last_number_}];
    waiting.call.number = last_number_;
    waiting.call.container_id = call.caller.subject;
    waiting.call.call = std::move(call.request);
    waiting.reply = call.reply;
    masters_.wake(attempt);
  });
  server.on(methods::take_calls, {rpc::Role::master}, [this](auto& call) {
    const auto attempt = attempt_of(ContainerId::parse(call.caller.subject));
    masters_.end(attempt);
    masters_.park(attempt, rpc::wait_limit(call.request.wait_millis),
                  [this, attempt, after = call.request.after, reply = call.reply](bool must) {
                    const auto taken = calls_after(attempt, after);
                    if (taken.calls.empty() && !must) return false;
                    reply(taken);
                    return true;
                  });
  });
  server.on(methods::answer_call, {rpc::Role::master}, [this](auto& call) {
    const auto entry = waiting_.extract({attempt_of(ContainerId::parse(call.caller.subject)), call.request.number});
    if (entry && call.request.__isset.error) entry.mapped().reply.fail(rpc::from_wire(call.request.error));
    if (entry) {
      bytes_of_.at(entry.mapped().call.container_id) -= size_of(entry.mapped().call.call);
      wire::MasterAnswer answer;
      answer.body = std::move(call.request.body);
      entry.mapped().reply(answer);
    }
    call.reply();
  });
}

wire::WaitingCalls Relay::calls_after(const Attempt& attempt, std::int64_t number) const {
  wire::WaitingCalls taken;
  std::size_t size = 0;
  for (auto entry = waiting_.upper_bound({attempt, number});
       entry != waiting_.end() && entry->first.first == attempt && size < max_call_size; ++entry) {
    size += taken.calls.emplace_back(entry->second.call).call.body.size() + sizeof(wire::WaitingCall);
  }
  return taken;
}

void Relay::forget(const ContainerId& container) {
  const auto attempt = attempt_of(container);
  const auto id = container.str();
  bytes_of_.erase(id);
  for (auto entry = waiting_.lower_bound({attempt, 0}); entry != waiting_.end() && entry->first.first == attempt;) {
    entry = entry->second.call.container_id == id ? waiting_.erase(entry) : std::next(entry);
  }
}

}  // namespace heddle::nm
