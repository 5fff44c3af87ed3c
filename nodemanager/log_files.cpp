#include "nodemanager/log_files.h"

#include <algorithm>

#include "common/error.h"
#include "common/files.h"
#include "thrift/attachment.h"

namespace heddle::nm {
namespace {

std::string_view ending(wire::LogStream::type stream) {
  return stream == wire::LogStream::STDOUT ? ".stdout" : ".stderr";
}

}  // namespace

std::string LogFiles::prefix(const ContainerId& container) const {
  return folder(container.application) + "/" + container.str();
}

wire::LogListing LogFiles::list(const ApplicationId& application, const std::string& node) const {
  wire::LogListing listing;
  if (!path_exists(folder(application))) return listing;
  const File logs(folder(application), O_PATH | O_DIRECTORY | O_NOFOLLOW);
  for (const auto& name : list_directory(logs.path())) {
    for (const auto stream : {wire::LogStream::STDOUT, wire::LogStream::STDERR}) {
      if (!name.ends_with(ending(stream))) continue;
      auto& file = listing.files.emplace_back();
      file.container_id = name.substr(0, name.size() - ending(stream).size());
      file.node = node;
      file.stream = stream;
      file.size = open_plain_file(logs, name).size();
    }
  }
  std::ranges::sort(listing.files, {},
                    [](const wire::LogFile& file) { return std::tie(file.container_id, file.stream); });
  return listing;
}

std::string LogFiles::read(const wire::ReadLogRequest& request) const {
  const auto container = ContainerId::parse(request.container_id);
  const auto path = prefix(container).append(ending(request.stream));
  if (!path_exists(path)) return "";
  const auto file = open_plain_file(File(parent_path(path), O_PATH | O_DIRECTORY | O_NOFOLLOW), base_name(path));
  const auto offset = std::max<std::int64_t>(request.offset, 0);
  return file.read_at(offset, std::clamp<std::int64_t>(file.size() - offset, 0, rpc::max_attachment_size));
}

void LogFiles::remove(const ApplicationId& application) const { remove_tree(folder(application)); }

}  // namespace heddle::nm
