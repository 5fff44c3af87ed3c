#include "nodemanager/link.h"

#include <cstring>

#include "common/crypto.h"
#include "common/log.h"
#include "thrift/node_limits.h"
#include "wire/node.h"

namespace heddle::nm {
namespace {

constexpr Duration sync_deadline = 5s;
constexpr Duration goodbye_deadline = 200ms;

template <class Item>
void drop_front(std::vector<Item>& items, std::size_t& dropped, std::size_t delivered) {
  if (delivered <= dropped) return;
  items.erase(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(delivered - dropped));
  dropped = delivered;
}

}  // namespace

Link::Link(EventLoop& loop, rpc::Client& resourcemanager, wire::NodeRegistrationRequest offer, Events events)
    : resourcemanager_(resourcemanager),
      offer_(std::move(offer)),
      events_(std::move(events)),
      sync_(loop, [this] { sync(); }) {}

void Link::join() {
  fall_silent();
  std::memcpy(&offer_.nonce, random_bytes(sizeof offer_.nonce).data(), sizeof offer_.nonce);
  resourcemanager_.call(wire::node_protocol::register_node, offer_, {}, lifetime_.guard([this](auto& result) {
    if (result.error && result.error->is_outage()) {
      log::warning("cannot register, and will keep trying: {}", result.error->what());
      return join();
    }
    if (result.error) return events_.on_refused(*result.error);
    news_ = {};
    news_.problem = offer_.problem;
    dropped_ = {};
    news_.registration = result.value().registration;
    silent_ = false;
    events_.on_registered(result.response);
    sync();
  }));
}

void Link::fall_silent() {
  silent_ = true;
  lifetime_.reset();
}

void Link::leave(const std::function<void()>& done) {
  if (!resourcemanager_.is_connected()) return done();
  wire::SyncRequest goodbye;
  goodbye.registration = news_.registration;
  goodbye.leaving = true;
  resourcemanager_.call(wire::node_protocol::sync_node, goodbye, {goodbye_deadline}, [done](auto&) { done(); });
}

void Link::report_start(const wire::ContainerStart& start, bool urgent) {
  news_.started.push_back(start);
  if (urgent) sync_.request();
}

void Link::report_exit(wire::ContainerExit exit) {
  news_.exits.push_back(rpc::shortened(std::move(exit)));
  sync_.request();
}

void Link::report_cleaned(std::string application) {
  news_.cleaned.push_back(std::move(application));
  sync_.request();
}

void Link::report_problem(std::string problem) {
  offer_.problem = news_.problem = std::move(problem);
  sync_.request();
}

void Link::drop_delivered(const Counts& delivered) {
  drop_front(news_.started, dropped_.started, delivered.started);
  drop_front(news_.exits, dropped_.exits, delivered.exits);
  drop_front(news_.cleaned, dropped_.cleaned, delivered.cleaned);
}

void Link::sync() {
  if (silent_) return;
  auto news = news_;
  news.exits.resize(std::min(news.exits.size(), rpc::max_exits_per_sync));
  const Counts carried{dropped_.started + news.started.size(), dropped_.exits + news.exits.size(),
                       dropped_.cleaned + news.cleaned.size()};
  resourcemanager_.call(
      wire::node_protocol::sync_node, news, {sync_deadline},
      lifetime_.guard([this, carried, number = ++calls_, acknowledged = news_.acknowledged](auto& result) {
        if (result.error && result.error->code() == Code::resync) {
          fall_silent();
          return events_.on_dropped();
        }
        if (result.error && !result.error->is_outage()) {
          fall_silent();
          return events_.on_refused(*result.error);
        }
        if (number == calls_) sync_.request();
        if (result.error) return log::warning("{}", result.error->what());
        const auto& commands = result.value();
        drop_delivered(carried);
        // If another reply came in between, this one repeats some of its commands. The next call gets the rest.
        if (commands.number <= news_.acknowledged) return;
        sync_.request();
        if (acknowledged != news_.acknowledged) return;
        news_.acknowledged = commands.number;
        events_.on_commands(commands);
      }));
}

}  // namespace heddle::nm
