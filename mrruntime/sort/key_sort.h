#pragma once

#include <cstdint>
#include <span>

namespace heddle::mr {

constexpr std::size_t sort_workspace_per_record = 12;

/// Orders the offsets of records in `arena` by the records' keys. Equal keys keep their order, and no record moves.
/// `workspace` must be aligned for 64-bit words.
void sort_by_key(const char* arena, std::span<std::uint32_t> offsets, char* workspace);

}  // namespace heddle::mr
