#include "common/storage/storage.h"

#include "common/error.h"
#include "common/files.h"
#include "common/storage/local.h"
#include "common/text.h"

namespace heddle::storage {

std::string resolve(std::string_view typed) {
  if (typed.empty()) throw Error(Code::invalid, "a path is empty. Name a file or a folder.");
  const auto colon = typed.find(":/");
  if (colon == std::string_view::npos || typed.find('/') < colon) return absolute_path(typed);
  const auto scheme = to_lower(typed.substr(0, colon));
  auto path = typed.substr(colon + 1);
  if (scheme != "file") {
    if (!path.starts_with("//")) return absolute_path(typed);
    throw Error(Code::invalid, "cannot use {}: Heddle does not read '{}:' paths. Use a local or shared folder.", typed,
                scheme);
  }
  if (path.starts_with("//localhost/")) path.remove_prefix(std::string_view("//localhost").size());
  if (path.starts_with("//") && !path.starts_with("///")) {
    throw Error(Code::invalid, "{} names a host. Write a local path as file:///folder/name.", typed);
  }
  return absolute_path(path.substr(std::min(path.find_first_not_of('/'), path.size()) - 1));
}

std::string to_uri(const std::string& path) { return "file:" + path; }

FileSystem& file_system(const std::string& /*path*/) { return local_file_system(); }

}  // namespace heddle::storage
