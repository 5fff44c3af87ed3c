#include "common/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "common/rotating_file.h"
#include "common/text.h"
#include "common/units.h"

namespace heddle::log {
namespace {

std::unique_ptr<spdlog::logger> logger;

}  // namespace

void start(const std::string& name, const std::string& file) {
  constexpr std::size_t older_files = 3;
  spdlog::sink_ptr sink;
  if (file.empty()) {
    sink = std::make_shared<spdlog::sinks::stderr_sink_mt>();
  } else {
    sink = std::make_shared<spdlog::sinks::rotating_file_sink_mt>(file, 32 * mib, older_files);
  }
  logger = std::make_unique<spdlog::logger>(name, sink);
  logger->set_pattern("%Y-%m-%d %H:%M:%S.%e %l %n: %v");
  logger->flush_on(spdlog::level::info);
}

bool enabled() { return logger != nullptr; }

void write(Level level, std::string_view message) {
  const auto line = printable(message);
  logger->log(level == Level::info ? spdlog::level::info : spdlog::level::warn, spdlog::string_view_t(line));
}

RotatingFile::RotatingFile(const std::string& path, std::int64_t size, int older_files)
    : logger_(std::make_shared<spdlog::logger>(
          path, std::make_shared<spdlog::sinks::rotating_file_sink_st>(path, size, older_files))) {
  logger_->set_pattern("%v");
  logger_->flush_on(spdlog::level::info);
}

void RotatingFile::write(std::string_view line) { logger_->log(spdlog::level::info, spdlog::string_view_t(line)); }

}  // namespace heddle::log
