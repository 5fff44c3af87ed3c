// The files that an application ships, as they are when it is submitted.
#pragma once

#include <string>
#include <vector>

#include "client/applications.h"

namespace heddle::client {

class Shipment {
 public:
  /// `typed` is "path" or "path#name". A folder travels as an archive. A script loses a byte-order mark and CRLF line
  /// ends, which would keep it from starting.
  void add_file(const std::string& typed);
  /// Appears unpacked, if its name ends as a tar or zip file's does.
  void add_archive(const std::string& typed);
  void add_content(const std::string& name, std::string content);

  std::vector<wire::StagedFile> files() const;
  /// By name, for those that came from a path.
  std::map<std::string, std::string> local_paths() const;
  void stage(Cluster& cluster, const std::string& application_id) const;

 private:
  struct Item {
    wire::StagedFile file;
    std::string path;
    File packed;  ///< A folder's archive.
    std::optional<std::string> content;
  };

  void add_path(const std::string& typed, bool unpack);
  void add(Item item);
  static std::string read(const Item& item, std::int64_t offset);

  std::vector<Item> items_;
};

}  // namespace heddle::client
