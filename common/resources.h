#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace heddle {

/// An amount of every resource, in integers.
struct Resources {
  std::int64_t millicores = 0;
  std::int64_t memory = 0;                    ///< In bytes.
  std::map<std::string, std::int64_t> named;  ///< Such as "gpu". Holds no zeros.

  Resources& operator+=(const Resources& other);
  Resources& operator-=(const Resources& other);
  bool operator==(const Resources&) const = default;

  bool fits_in(const Resources& room) const;
  /// "2 cores, 4 GiB, 1 gpu"
  std::string str() const;
};

inline Resources operator+(Resources left, const Resources& right) { return left += right; }
inline Resources operator-(Resources left, const Resources& right) { return left -= right; }

}  // namespace heddle
