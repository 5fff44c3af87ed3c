// A NodeManager's side of NodeProtocol: it registers, reports news at once, and keeps one call parked for commands.
#pragma once

#include <functional>

#include "thrift/client.h"
#include "wire/node_types.h"

namespace heddle::nm {

class Link {
 public:
  struct Events {
    std::function<void(const wire::NodeRegistration&)> on_registered;
    std::function<void(const wire::SyncResponse&)> on_commands;
    /// The ResourceManager has given up on this node. Clear it, then call join() again.
    std::function<void()> on_dropped;
    /// It has refused this node, and would again.
    std::function<void(const Error&)> on_refused;
  };

  Link(EventLoop& loop, rpc::Client& resourcemanager, wire::NodeRegistrationRequest offer, Events events);

  void join();
  /// Stops calling, so that what ends from now on is not blamed on its application.
  void fall_silent();
  /// Says goodbye if the ResourceManager can be reached soon, then calls `done`.
  void leave(const std::function<void()>& done);

  /// News that is not `urgent` waits for the next call.
  void report_start(const wire::ContainerStart& start, bool urgent);
  void report_exit(wire::ContainerExit exit);
  void report_cleaned(std::string application);
  /// Why it should be given no new containers, or empty.
  void report_problem(std::string problem);

  /// 0 while not registered.
  std::int64_t registration() const { return silent_ ? 0 : news_.registration; }

 private:
  /// How much of each kind of news there has been.
  struct Counts {
    std::size_t started = 0;
    std::size_t exits = 0;
    std::size_t cleaned = 0;
  };

  void sync();
  void drop_delivered(const Counts& delivered);

  rpc::Client& resourcemanager_;
  wire::NodeRegistrationRequest offer_;
  Events events_;
  wire::SyncRequest news_;  ///< All that has not been acknowledged.
  Counts dropped_;
  std::int64_t calls_ = 0;
  bool silent_ = true;
  Deferred sync_;
  Lifetime lifetime_;
};

}  // namespace heddle::nm
