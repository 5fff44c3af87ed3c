// Amounts and shares as the scheduler counts them: integers in fixed arrays.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

namespace heddle::scheduler {

/// Millicores, bytes, and four named resources.
constexpr int max_resources = 6;
constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max() / 2;

/// A set of resources, one bit for each.
using Kinds = unsigned;

struct Vector {
  std::array<std::int64_t, max_resources> amounts{};

  template <class Amount>
  static Vector of(Amount amount) {
    Vector vector;
#pragma GCC unroll 6
    for (int r = 0; r < max_resources; ++r) vector[r] = amount(r);
    return vector;
  }

  std::int64_t& operator[](int r) { return amounts[r]; }
  std::int64_t operator[](int r) const { return amounts[r]; }
  auto operator<=>(const Vector&) const = default;

  Vector& operator+=(const Vector& other) {
    return *this = of([&](int r) { return amounts[r] + other[r]; });
  }
  Vector& operator-=(const Vector& other) {
    return *this = of([&](int r) { return amounts[r] - other[r]; });
  }
  Vector operator*(std::int64_t count) const {
    return of([&](int r) { return amounts[r] * count; });
  }

  /// The resources of which this has more than `other`.
  Kinds above(const Vector& other) const {
    Kinds kinds = 0;
#pragma GCC unroll 6
    for (int r = 0; r < max_resources; ++r) kinds |= static_cast<Kinds>(amounts[r] > other[r]) << r;
    return kinds;
  }
  Kinds kinds() const { return above({}); }
  bool fits_in(const Vector& room) const {
    std::int64_t signs = 0;
#pragma GCC unroll 6
    for (int r = 0; r < max_resources; ++r) signs |= room[r] - amounts[r];
    return signs >= 0;
  }
  std::int64_t times_in(const Vector& room) const {
    std::int64_t times = std::numeric_limits<std::int32_t>::max();
    for (int r = 0; r < max_resources; ++r) {
      if (amounts[r] > 0) times = std::min(times, std::max<std::int64_t>(room[r], 0) / amounts[r]);
    }
    return times;
  }
};

inline Vector operator+(Vector left, const Vector& right) { return left += right; }
inline Vector operator-(Vector left, const Vector& right) { return left -= right; }
inline Vector min(const Vector& left, const Vector& right) {
  return Vector::of([&](int r) { return std::min(left[r], right[r]); });
}
inline Vector max(const Vector& left, const Vector& right) {
  return Vector::of([&](int r) { return std::max(left[r], right[r]); });
}
/// What `used` leaves of `limit`, and never less than nothing.
inline Vector left_of(const Vector& limit, const Vector& used) { return max(limit - used, {}); }

inline constexpr Vector no_limit{{unlimited, unlimited, unlimited, unlimited, unlimited, unlimited}};

/// amount * numerator / denominator, rounded down, with no overflow on the way. None is negative.
inline std::int64_t scale(std::int64_t amount, std::int64_t numerator, std::int64_t denominator) {
  return static_cast<std::int64_t>(static_cast<unsigned __int128>(static_cast<std::uint64_t>(amount)) *
                                   static_cast<std::uint64_t>(numerator) / static_cast<std::uint64_t>(denominator));
}

/// A fraction in units of 2^-40. Equal fractions give equal shares, whatever their denominators.
using Share = std::int64_t;
constexpr Share full_share = Share{1} << 40;

/// Holds can take a tenant past the whole, but a share stops at four times that, so that ranks can be packed.
inline Share share_of(std::int64_t part, std::int64_t total) {
  if (part <= 0 || total <= 0) return 0;
  return part / 4 >= total ? 4 * full_share : scale(part, full_share, total);
}

inline int dominant_resource(const Vector& used, const Vector& total) {
  int best = 0;
  for (int r = 1; r < max_resources; ++r) {
    if (used[r] == 0 || total[r] == 0) continue;
    if (total[best] == 0 ||
        static_cast<__int128>(used[r]) * total[best] > static_cast<__int128>(used[best]) * total[r]) {
      best = r;
    }
  }
  return best;
}

inline Share dominant_share(const Vector& used, const Vector& total) {
  const int r = dominant_resource(used, total);
  return share_of(used[r], total[r]);
}

}  // namespace heddle::scheduler
