#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace spdlog {
class logger;
}

namespace heddle::log {

/// Lines in `path`, which becomes name.1.ext once it has `size` bytes, and so on up to `older_files`.
class RotatingFile {
 public:
  RotatingFile(const std::string& path, std::int64_t size, int older_files);
  void write(std::string_view line);

 private:
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace heddle::log
