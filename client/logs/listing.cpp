#include "client/logs/listing.h"

#include <algorithm>
#include <cstring>

namespace heddle::client {

SortedLogs::SortedLogs(LogSource& source, const std::string& application, const wire::LogFilter& filter) {
  wire::ListLogsRequest request;
  request.application_id = application;
  request.filter = filter;
  request.by_task = true;
  do {
    auto page = source.get<wire::LogListing>(request);
    for (auto& file : page.files) {
      const auto* last = shared_.empty() ? nullptr : &shared_.back();
      if (last == nullptr || last->container_id != file.container_id || last->stream != file.stream ||
          !last->gaps.empty() || !file.gaps.empty()) {
        shared_.push_back(file);
      }
      entries_.push_back({std::move(file.task), &shared_.back(), file.offset, file.size, file.state});
    }
    std::ranges::move(page.missing, std::back_inserter(missing_));
    request.cursors = std::move(page.more);
  } while (!request.cursors.empty());

  std::ranges::sort(entries_, [](const Entry& left, const Entry& right) {
    if (const int order = ::strverscmp(left.task.c_str(), right.task.c_str()); order != 0) return order < 0;
    return std::tie(left.shared->container_id, left.shared->stream, left.offset) <
           std::tie(right.shared->container_id, right.shared->stream, right.offset);
  });
}

wire::LogFile SortedLogs::at(std::size_t index) const {
  const auto& entry = entries_.at(index);
  auto file = *entry.shared;
  file.task = entry.task;
  file.offset = entry.offset;
  file.size = entry.size;
  file.state = entry.state;
  return file;
}

}  // namespace heddle::client
