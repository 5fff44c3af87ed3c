#pragma once

#include <dlfcn.h>

#include <string>

#include "common/error.h"

namespace heddle {

/// A library that few processes need, loaded on first use so that the others do not pay for it at every start.
class SharedLibrary {
 public:
  explicit SharedLibrary(const char* file) : handle_(::dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw Error(Code::not_found, "{}. Install the package that has it.", ::dlerror());
  }

  template <class Function>
  Function* find(const char* name) const {
    void* symbol = ::dlsym(handle_, name);
    if (symbol == nullptr) throw Error(Code::not_found, "{}", ::dlerror());
    return reinterpret_cast<Function*>(symbol);
  }

 private:
  void* handle_;
};

}  // namespace heddle

/// The function `name`, with the type that its header declares, from the library that `library()` returns.
#define HEDDLE_FUNCTION(library, name)                                  \
  [] {                                                                  \
    static auto* const found = (library)().find<decltype(name)>(#name); \
    return found;                                                       \
  }()
