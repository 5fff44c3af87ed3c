#include "resourcemanager/resource_manager.h"

#include <unistd.h>

#include <algorithm>

#include "common/accounts.h"
#include "common/log.h"
#include "common/process.h"
#include "resourcemanager/core.h"
#include "resourcemanager/log_proxy.h"
#include "resourcemanager/staging.h"
#include "resourcemanager/store/group_commit.h"
#include "thrift/long_polls.h"
#include "thrift/server.h"
#include "wire/client.h"
#include "wire/master.h"
#include "wire/node.h"

namespace heddle::rm {
namespace {

using rpc::Role;

Now now() { return {Clock::now(), wall_millis()}; }

struct Loaded {
  std::unique_ptr<Store> store;
  Snapshot snapshot;
};

Loaded load(const Options& options) {
  if (!options.durable) return {};
  Loaded loaded{open_sqlite_store(options.directory + "/state.db")};
  loaded.snapshot = loaded.store->load();
  return loaded;
}

}  // namespace

class ResourceManager::Shell {
 public:
  Shell(EventLoop& loop, Options options, Loaded loaded)
      : options_(std::move(options)),
        container_key_(rpc::container_key(options_.secret)),
        core_(options_.config, container_key_, loaded.snapshot, {Clock::now(), options_.start_millis}),
        commits_(loop, std::move(loaded.store), loaded.snapshot.epoch),
        staging_(loop, options_.directory + "/staging", options_.durable, options_.config.limits.staged_bytes),
        nodes_(loop, core_, rpc::make_token(container_key_, {Role::resourcemanager}),
               options_.tcp ? options_.tcp->authority : ""),
        logs_(core_, nodes_),
        node_polls_(loop),
        master_polls_(loop),
        application_polls_(loop),
        membership_polls_(loop),
        turn_(loop, [this] { turn(); }),
        next_deadline_(loop),
        server_(loop, [this](const rpc::Credentials& credentials) { return authenticate(credentials); }) {
    for (const auto& id : core_.unfinished()) {
      staging_.adopt(id, core_.record(id).info.user, core_.record(id).submission.files);
    }
    staging_.remove_unheld();
    serve_submissions();
    staging_.serve(server_, core_, [this](const ApplicationId& id, const std::string& user) {
      turn_.request();
      core_.keep_reserved(id, user, now());
    });
    logs_.serve(server_, [this](const rpc::Identity& caller, const std::string& typed) {
      return core_.find(typed, caller.user);
    });
    serve_queries();
    serve_queues();
    serve_masters();
    serve_nodes();
    if (options_.tcp) tcp_address = server_.listen_tcp(options_.tcp->address, options_.tcp->keys);
    server_.listen_unix(options_.socket);
    turn_.request();
  }

  std::string tcp_address;

 private:
  rpc::Identity authenticate(const rpc::Credentials& credentials) const {
    if (credentials.token.empty()) {
      if (!credentials.uid) throw Error(Code::unauthenticated, "a token is needed to call over TCP");
      return {Role::user, "", user_name(*credentials.uid)};
    }
    const auto node = rpc::read_token(options_.secret, credentials.token);
    if (node && node->role == Role::node) return *node;
    const auto master = rpc::read_token(container_key_, credentials.token);
    if (master && master->role == Role::master) return *master;
    throw Error(Code::unauthenticated, "the token is not valid for this cluster");
  }

  /// Looking groups up may ask a directory server, so it is done only if a queue names one, and then remembered.
  Account account_of(const rpc::Identity& caller) {
    if (owner_.empty()) owner_ = user_name(::geteuid());
    Account account{caller.user, {}, caller.user == owner_ || caller.user == "root"};
    if (!core_.policy().mentions_groups()) return account;
    auto& [until, groups] = groups_[caller.user];
    if (Clock::now() >= until) std::tie(until, groups) = std::pair(Clock::now() + 5min, groups_of(caller.user));
    account.groups = groups;
    return account;
  }

  /// Runs once after each round of events, so that one scheduling pass serves them all.
  void turn() {
    core_.advance(now());
    auto effects = core_.take_effects();
    commits_.add(std::move(effects.batch));
    for (const auto& note : effects.notes) log::info("{}", note);
    for (const auto& id : effects.unstaged) commits_.when_stored([this, id] { staging_.release(id); });
    for (const auto& node : effects.nodes_with_commands) node_polls_.wake(node);
    for (const auto& id : effects.masters_with_news) master_polls_.wake(id);
    for (const auto& id : effects.changed_applications) application_polls_.wake(id);
    if (effects.nodes_changed) membership_polls_.wake({});
    if (const auto due = core_.next_deadline(); due < deadline_set_for_ || !next_deadline_.pending()) {
      next_deadline_.at(deadline_set_for_ = due, [this] { turn(); });
    }
  }

  /// Serves a method that may change the core.
  template <class Method, class Handler>
  void on_event(Method method, Role role, Handler handler) {
    server_.on(method, {role}, [this, handler](auto& call) {
      turn_.request();
      handler(call);
    });
  }

  /// Sends what `respond` returns or throws now, once everything that it could reflect is stored.
  template <class Response, class Respond>
  bool answer(const rpc::Reply<Response>& reply, Respond respond) {
    if (!reply.waiting()) return true;
    commits_.add(core_.take_batch());
    try {
      commits_.when_stored([reply, response = respond()] { reply(response); });
    } catch (const Error& error) {
      commits_.when_stored([reply, error] { reply.fail(error); });
    }
    return true;
  }

  void acknowledge(const rpc::Reply<wire::Empty>& reply) {
    answer(reply, [] { return wire::Empty(); });
  }

  void serve_submissions() {
    namespace methods = wire::client_protocol;
    on_event(methods::new_application, Role::user, [this](auto& call) {
      auto created = core_.new_application(call.caller.user, now());
      answer(call.reply, [&] { return created; });
    });
    on_event(methods::submit_application, Role::user, [this](auto& call) {
      const auto id = ApplicationId::parse(call.request.application_id);
      try {
        if (!core_.knows(id)) staging_.require(id, call.caller.user, call.request.files);
        core_.submit(call.request, account_of(call.caller), now());
      } catch (const Error&) {
        core_.abandon(id, call.caller.user);
        throw;
      }
      answer(call.reply, [&] { return core_.describe(id, now()); });
    });
    on_event(methods::kill_application, Role::user, [this](auto& call) {
      const auto id = core_.find(call.request.application_id, call.caller.user);
      core_.kill(id, account_of(call.caller), now());
      answer(call.reply, [&] { return core_.describe(id, now()); });
    });
  }

  void serve_queries() {
    namespace methods = wire::client_protocol;
    server_.on(methods::get_application, {Role::user}, [this](auto& call) {
      const auto id = core_.find(call.request.application_id, call.caller.user);
      application_polls_.park(id, rpc::wait_limit(call.request.wait_millis),
                              [this, id, reply = call.reply, known = call.request.known_version](bool must) {
                                return (must || core_.differs(id, known)) &&
                                       answer(reply, [&] { return core_.describe(id, now()); });
                              });
    });
    server_.on(methods::list_applications, {Role::user}, [this](auto& call) {
      answer(call.reply, [&] { return core_.list_applications(call.request, now()); });
    });
    server_.on(methods::list_nodes, {Role::user}, [this](auto& call) {
      membership_polls_.park({}, rpc::wait_limit(call.request.wait_millis),
                             [this, reply = call.reply, awaited = call.request.awaited](bool must) {
                               const auto live = [&](const auto& name) { return core_.live_node(name) != nullptr; };
                               return (must || std::ranges::all_of(awaited, live)) &&
                                      answer(reply, [&] { return core_.list_nodes(); });
                             });
    });
  }

  void serve_queues() {
    namespace methods = wire::client_protocol;
    server_.on(methods::list_queues, {Role::user},
               [this](auto& call) { answer(call.reply, [&] { return core_.list_queues(now()); }); });
    server_.on(methods::explain_application, {Role::user}, [this](auto& call) {
      const auto id = core_.find(call.request.application_id, call.caller.user);
      answer(call.reply, [&] { return core_.explain(id, now()); });
    });
    on_event(methods::reload_queues, Role::user, [this](auto& call) {
      core_.reload(call.request, account_of(call.caller));
      groups_.clear();
      answer(call.reply, [&] { return core_.list_queues(now()); });
    });
    on_event(methods::move_application, Role::user, [this](auto& call) {
      const auto id = core_.find(call.request.application_id, call.caller.user);
      core_.move(id, call.request, account_of(call.caller), now());
      answer(call.reply, [&] { return core_.describe(id, now()); });
    });
  }

  void serve_masters() {
    namespace methods = wire::master_protocol;
    on_event(methods::register_master, Role::master, [this](auto& call) {
      auto registration = core_.register_master(ContainerId::parse(call.caller.subject), now());
      answer(call.reply, [&] { return registration; });
    });
    on_event(methods::allocate, Role::master, [this](auto& call) {
      const auto master = ContainerId::parse(call.caller.subject);
      core_.allocate(master, call.request);
      master_polls_.end(master.application);
      master_polls_.park(
          master.application, rpc::wait_limit(call.request.wait_millis), [this, master, reply = call.reply](bool must) {
            return (must || core_.has_news(master)) && answer(reply, [&] { return core_.news_for(master, now()); });
          });
    });
    on_event(methods::append_journal, Role::master, [this](auto& call) {
      core_.append_journal(ContainerId::parse(call.caller.subject), call.request);
      acknowledge(call.reply);
    });
    on_event(methods::finish_application, Role::master, [this](auto& call) {
      core_.finish(ContainerId::parse(call.caller.subject), call.request, now());
      acknowledge(call.reply);
    });
  }

  void serve_nodes() {
    namespace methods = wire::node_protocol;
    on_event(methods::register_node, Role::node, [this](auto& call) {
      if (call.request.node.name != call.caller.subject) throw Error(Code::denied, "this token is another node's");
      auto registration = core_.register_node(call.request, now());
      answer(call.reply, [&] { return registration; });
    });
    on_event(methods::sync_node, Role::node, [this](auto& call) {
      const auto& name = call.caller.subject;
      core_.sync_node(name, call.request, now());
      node_polls_.end(name);
      if (call.request.leaving) return call.reply();
      const auto heartbeat = std::min<Duration>(options_.config.nodes.timeout / 5, 2s);
      node_polls_.park(name, heartbeat,
                       [this, name, reply = call.reply, number = call.request.registration](bool must) {
                         return (must || core_.has_commands(name, number)) &&
                                answer(reply, [&] { return core_.commands_for(name, number); });
                       });
    });
  }

  Options options_;
  std::string container_key_;
  std::string owner_;
  std::map<std::string, std::pair<TimePoint, std::vector<std::string>>> groups_;
  Core core_;
  GroupCommit commits_;
  Staging staging_;
  NodeClients nodes_;
  LogProxy logs_;
  rpc::LongPolls<std::string> node_polls_;
  rpc::LongPolls<ApplicationId> master_polls_;
  rpc::LongPolls<ApplicationId> application_polls_;
  rpc::LongPolls<std::monostate> membership_polls_;
  Deferred turn_;
  Timer next_deadline_;
  TimePoint deadline_set_for_;
  rpc::Server server_;
};

std::string socket_in(const std::string& directory) { return directory + "/resourcemanager.socket"; }

std::string local_address(const std::string& directory) { return "unix:" + socket_in(directory); }

ResourceManager::ResourceManager(EventLoop& loop, Options options) {
  auto loaded = load(options);
  shell_ = std::make_unique<Shell>(loop, std::move(options), std::move(loaded));
}

ResourceManager::~ResourceManager() = default;

const std::string& ResourceManager::tcp_address() const { return shell_->tcp_address; }

}  // namespace heddle::rm
