#include "heddle/pages.h"

#include <sys/mman.h>

#include "common/error.h"
#include "common/units.h"

namespace heddle::detail {

Pages::Pages(std::size_t size, bool lean_edges) : size_(size) {
  void* mapped = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) throw_errno("cannot get {} of memory", format_bytes(static_cast<std::int64_t>(size)));
  data_ = static_cast<char*>(mapped);
  const std::size_t edge = lean_edges ? mib : 0;
  if (size >= 2 * (edge + mib)) ::madvise(data_ + edge, size - 2 * edge, MADV_HUGEPAGE);
}

Pages::~Pages() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

}  // namespace heddle::detail
