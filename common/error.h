// Bad input and outages are thrown as Error and gain context on the way up. A broken invariant stops the process.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace heddle {

/// The numbers are those of ErrorCode in types.thrift.
enum class Code : std::uint8_t {
  internal = 0,
  invalid = 1,  ///< Wrong usage or a malformed request or file.
  not_found = 2,
  already_exists = 3,
  unauthenticated = 4,
  denied = 5,
  unavailable = 6,  ///< The peer cannot be reached; the same call may work later.
  timed_out = 7,
  limit = 8,          ///< Past a stated limit of size or rate.
  unsatisfiable = 9,  ///< No node could ever fit the request.
  stale = 10,         ///< The caller has been replaced and must stop.
  resync = 11,        ///< The peer has lost the caller's state; register again.
  io = 12,
};

class Error : public std::runtime_error {
 public:
  template <class... Args>
  Error(Code code, fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)), code_(code) {}

  /// Any exception as an Error; one of another type becomes Code::internal.
  static Error from(const std::exception& exception);

  Code code() const { return code_; }

  /// The peer gave no answer, so the same call may work later.
  bool is_outage() const { return code_ == Code::unavailable || code_ == Code::timed_out; }

  /// The same error, told as "<context>: <message>".
  Error within(std::string_view context) const { return {code_, "{}: {}", context, what()}; }

 private:
  Code code_;
};

/// "<action>: <the system's text for number>", with the nearest Code.
Error system_error(int number, std::string_view action);

template <class... Args>
[[noreturn]] void throw_errno(fmt::format_string<Args...> action, Args&&... args) {
  const int number = errno;
  throw system_error(number, fmt::format(action, std::forward<Args>(args)...));
}

[[noreturn]] void invariant_failed(const char* file, int line, const char* condition);

}  // namespace heddle

/// Checked in every build.
#define HEDDLE_CHECK(condition) ((condition) ? void() : ::heddle::invariant_failed(__FILE__, __LINE__, #condition))
