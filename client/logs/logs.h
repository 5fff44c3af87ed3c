// Containers' output, as `heddle app logs` shows it. Submitting commands use client/logs/passthrough.h.
#pragma once

#include <string>

#include "client/applications.h"

namespace heddle::client {

struct LogView {
  wire::LogFilter filter;
  bool raw = false;  ///< No headings and no prefixes.
  int fd = 1;
};

/// Each task's part of each stream, under a heading. These return whether there was any.
bool show_logs(Applications& applications, const std::string& id, const LogView& view);
/// Lines as they come, each after its task's name, until the application has ended.
bool follow_logs(Applications& applications, const std::string& id, const LogView& view);
void list_logs_as_json(Applications& applications, const std::string& id, const wire::LogFilter& filter);

inline void copy_logs(Applications& applications, const std::string& id, int fd) {
  show_logs(applications, id, {.fd = fd});
}

}  // namespace heddle::client
