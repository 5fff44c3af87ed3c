// All the logs that a filter allows, in the order that people look for them, and small enough for a million.
#pragma once

#include <deque>

#include "client/logs/source.h"

namespace heddle::client {

class SortedLogs {
 public:
  SortedLogs(LogSource& source, const std::string& application, const wire::LogFilter& filter);

  std::size_t size() const { return entries_.size(); }
  wire::LogFile at(std::size_t index) const;
  const std::vector<std::string>& missing() const { return missing_; }

 private:
  struct Entry {
    std::string task;
    const wire::LogFile* shared;  ///< Has the fields that are not here.
    std::int64_t offset;
    std::int64_t size;
    wire::LogState::type state;
  };

  std::deque<wire::LogFile> shared_;
  std::deque<Entry> entries_;
  std::vector<std::string> missing_;
};

}  // namespace heddle::client
