#pragma once

#include <cstdint>
#include <string>

namespace heddle {

/// Writes what is in `folder` to `fd` as a tar file. Links stay links. While the folder does not change, nor do the
/// bytes.
void pack_folder(const std::string& folder, int fd);

/// The room that a tree takes on a disk, near enough.
constexpr std::int64_t room_for(std::int64_t bytes, std::int64_t entries) { return bytes + 2048 * entries; }

/// Unpacks the tar or zip file on `fd`, compressed or not, into the working directory. Keeps links and modes, but never
/// setuid or setgid. Throws Code::invalid if it is damaged or an entry would land outside, and Code::limit before it
/// takes more than `most_room`.
void unpack_here(int fd, std::int64_t most_room);

}  // namespace heddle
