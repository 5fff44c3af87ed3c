#include "common/error.h"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace heddle {
namespace {

Code code_of(int number) {
  switch (number) {
    case ENOENT:
    case ENOTDIR: return Code::not_found;
    case EEXIST:
    case ENOTEMPTY: return Code::already_exists;
    case EACCES:
    case EPERM:
    case EROFS: return Code::denied;
    default: return Code::io;
  }
}

}  // namespace

Error Error::from(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  const auto* system = dynamic_cast<const std::system_error*>(&exception);
  return {system != nullptr ? code_of(system->code().value()) : Code::internal, "{}", exception.what()};
}

Error system_error(int number, std::string_view action) {
  return {code_of(number), "{}: {}", action, std::generic_category().message(number)};
}

void invariant_failed(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "heddle: bug at %s:%d: expected %s\n", file, line, condition);
  std::abort();
}

}  // namespace heddle
