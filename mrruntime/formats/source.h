// A piece of an input file as a stream of plain bytes, whatever its compression.
#pragma once

#include <memory>
#include <optional>

#include "common/storage/storage.h"
#include "heddle/task.h"

namespace heddle::mr {

/// It starts at the piece and runs on to the end of the file, since a piece's last record may end beyond it.
class Source {
 public:
  virtual ~Source() = default;

  /// Returns 0 only at the end of the file. Throws Code::invalid if the file is damaged.
  virtual std::size_t read(char* into, std::size_t size) = 0;
  /// How many of the bytes are the piece's own. It is known before any byte beyond them has been read.
  virtual std::optional<std::int64_t> own_size() const = 0;
};

/// Tells `task` of its progress.
std::unique_ptr<Source> open_source(const InputPiece& piece, Task& task);

/// A piece owns the blocks that start within it.
std::unique_ptr<Source> open_bzip2(std::unique_ptr<storage::Reader> file, const InputPiece& piece, Task& task);

/// "<path> is damaged or cut short (<detail>)…"
[[noreturn]] void throw_damaged(const std::string& path, std::string_view detail);

}  // namespace heddle::mr
