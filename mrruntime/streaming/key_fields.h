// Hadoop's key options, such as "-k2,2nr -k1.3", and its partitioners.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/encoding.h"

namespace heddle::streaming {

class KeyFields {
 public:
  /// Throws Code::invalid for options that it cannot read.
  KeyFields(std::string_view options, std::string separator);

  /// Appends bytes that sort as the options order keys.
  void encode(std::string_view key, Encoder& out) const;
  /// KeyFieldBasedPartitioner's hash.
  std::uint32_t hash(std::string_view key) const;

 private:
  struct Spec {
    std::size_t first_field = 1;
    std::size_t first_byte = 1;
    std::size_t last_field = 0;  ///< 0 for the end of the key.
    std::size_t last_byte = 0;   ///< 0 for the end of the field.
    bool numeric = false;
    bool reverse = false;
  };

  static Spec parse_spec(std::string_view text);
  std::size_t field_start(std::string_view key, std::size_t field) const;
  /// Absent if the key has no such field.
  std::optional<std::string_view> select(std::string_view key, const Spec& spec) const;

  std::vector<Spec> specs_;
  std::string separator_;
};

/// h = 31 h + b over signed bytes, as Hadoop does. HashPartitioner starts from 1.
std::uint32_t hadoop_hash(std::string_view bytes, std::uint32_t start);

inline int hadoop_partition(std::uint32_t hash, int reducers) {
  return static_cast<int>((hash & INT32_MAX) % reducers);
}

}  // namespace heddle::streaming
