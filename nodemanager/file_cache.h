// Applications' shipped files on this node: fetched once for each user and content, and kept while one is in use.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/event_loop.h"
#include "common/incoming_file.h"
#include "common/process.h"
#include "thrift/client.h"

namespace heddle::nm {

/// The word after `heddle` that unpacks its standard input into its working directory.
inline constexpr const char* unpack_command = "internal-unpack";

class FileCache {
 public:
  /// An error of Code::invalid is the file's own fault, and would recur on any node.
  using Done = std::function<void(const std::optional<Error>&)>;

  /// Each file's path starts with `prefix`. One that ends in a slash is a folder that is the cache's alone.
  FileCache(EventLoop& loop, rpc::Client& resourcemanager, std::string prefix, std::int64_t size_limit);

  /// Calls `done` once every one of `files` is at its path_of(), or one cannot be. That may be at once.
  void fetch(const std::string& application, const UnixAccount& user, const std::vector<wire::StagedFile>& files,
             const Done& done);
  std::string path_of(const UnixAccount& user, const wire::StagedFile& file) const;
  std::string path_of(const std::string& /*application*/, const UnixAccount& user, const wire::StagedFile& file) const {
    return path_of(user, file);
  }
  /// Removes the files that only this application used, then calls `done`.
  void release(const std::string& application, const std::function<void()>& done);

 private:
  struct Entry {
    std::string path;
    wire::StagedFile file;
    std::set<std::string> applications;
    bool ready = false;
    std::vector<Done> waiting;
    // While it is being fetched:
    std::shared_ptr<std::optional<IncomingFile>> incoming = std::make_shared<std::optional<IncomingFile>>();
    std::optional<Child> unpacker;
    Lifetime lifetime;
  };

  void download(Entry& entry, std::int64_t offset);
  void store(Entry& entry, std::int64_t offset, std::string bytes);
  void unpack(Entry& entry);
  void finish(Entry& entry, const std::optional<Error>& error);
  void remove(const std::string& path);

  EventLoop& loop_;
  rpc::Client& resourcemanager_;
  std::string prefix_;
  std::map<std::string, Entry> entries_;  ///< By path.
  Workers disk_;
};

}  // namespace heddle::nm
