// The files that applications ship, kept by user and content until no application needs them.
// Users never share a copy, so nobody can learn from a skipped upload what another has staged.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "common/event_loop.h"
#include "common/ids.h"
#include "common/incoming_file.h"
#include "thrift/server.h"
#include "wire/staging.h"

namespace heddle::rm {

class Core;

class Staging {
 public:
  Staging(EventLoop& loop, std::string directory, bool durable, std::int64_t user_quota);

  /// Throws unless the user was given this id and has not submitted it yet.
  using KeepReserved = std::function<void(const ApplicationId&, const std::string& user)>;
  void serve(rpc::Server& server, const Core& core, KeepReserved keep_reserved);

  /// After a restart: says which files each unfinished application holds, then removes all others.
  void adopt(const ApplicationId& id, const std::string& user, const std::vector<wire::StagedFile>& files);
  void remove_unheld();

  void receive(const ApplicationId& id, const std::string& user, const wire::StageFileRequest& piece, std::string bytes,
               const rpc::Reply<wire::StageFileResponse>& reply);
  /// Throws unless the application has staged each of these, whole.
  void require(const ApplicationId& id, const std::string& user, const std::vector<wire::StagedFile>& files) const;
  void read(const ApplicationId& id, const std::string& user, const std::string& hash, std::int64_t offset,
            const rpc::Reply<wire::Empty>& reply);
  void release(const ApplicationId& id);

 private:
  /// An upload belongs to one application, so that two of the same file cannot mix.
  struct Upload {
    std::int64_t received = 0;
    std::shared_ptr<std::optional<IncomingFile>> file = std::make_shared<std::optional<IncomingFile>>();
  };
  struct Holder {
    std::set<std::string> files;
    std::map<std::string, Upload> uploads;
  };

  std::string path_of(const std::string& user, const std::string& hash) const;
  bool holds(const ApplicationId& id, const std::string& path) const;
  void hold(const ApplicationId& id, const std::string& path);
  void remove_if_unheld(const std::string& path);

  std::string directory_;
  bool durable_;
  std::map<ApplicationId, Holder> holders_;
  std::map<std::string, int> hold_counts_;  ///< Of whole files, by path.
  std::map<std::string, int> arriving_;     ///< Files whose last piece is being written, by path.
  Workers disk_;
};

}  // namespace heddle::rm
