#pragma once

#include <future>
#include <memory>

#include "common/files.h"
#include "common/storage/storage.h"

namespace heddle::storage {

/// Keeps the disk busy while the task works, so that close() has little left to wait for.
class LocalWriter final : public Writer {
 public:
  LocalWriter(const std::string& path, Reading reading);

  void write(std::string_view bytes) override;
  void close() override;

 private:
  struct Buffers;

  void write_through_cache(std::string_view bytes);
  bool set_direct(bool direct);
  char* filling() const;
  void wait_for_disk();

  File file_;
  bool may_bypass_cache_;
  std::int64_t written_ = 0;
  std::int64_t flushed_ = 0;

  // Past the cache, one buffer fills while the other is written.
  std::shared_ptr<Buffers> buffers_;
  std::size_t filled_ = 0;
  std::size_t turn_ = 0;
  std::future<void> in_flight_;
};

}  // namespace heddle::storage
