#pragma once

#include <string>

namespace heddle {

/// Writes what is in `folder` to `fd` as a tar file. Links stay links.
void pack_folder(const std::string& folder, int fd);

/// Unpacks the tar or zip file on `fd`, compressed or not, into the working directory, keeping modes and links.
/// Throws if it is damaged, or if an entry would land outside.
void unpack_here(int fd);

}  // namespace heddle
