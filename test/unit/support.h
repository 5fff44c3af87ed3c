// What every unit test includes.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <cstdlib>
#include <filesystem>
#include <string>

#include "common/error.h"
#include "common/files.h"

namespace heddle::test {

/// A folder that is removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "heddle-test-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr) throw_errno("cannot create {}", path_);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { remove_tree(path_); }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

/// What `action` throws.
template <class Action>
Error error_of(Action action) {
  try {
    action();
  } catch (const std::exception& exception) {
    return Error::from(exception);
  }
  FAIL("expected an error");
  std::abort();
}

inline bool mentions(const Error& error, std::string_view text) {
  UNSCOPED_INFO(error.what());
  return std::string_view(error.what()).find(text) != std::string_view::npos;
}

}  // namespace heddle::test
