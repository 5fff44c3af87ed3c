#pragma once

#include <cstddef>
#include <utility>

namespace heddle::detail {

/// Zeroed memory straight from the kernel, which costs nothing until it is touched. Large ones use huge pages.
class Pages {
 public:
  Pages() = default;
  /// With `lean_edges`, the first and last megabyte use small pages, so that a small task touches little.
  explicit Pages(std::size_t size, bool lean_edges = false);
  Pages(Pages&& other) noexcept { swap(other); }
  Pages& operator=(Pages other) noexcept {
    swap(other);
    return *this;
  }
  ~Pages();

  char* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  void swap(Pages& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  char* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace heddle::detail
