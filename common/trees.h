// Removing folders that somebody else has filled. See also remove_tree in files.h.
#pragma once

#include <functional>
#include <string>

namespace heddle {

/// Removes all that is in the folder, however deep, and follows no link. It goes on past what it cannot remove, and
/// then throws. A missing folder is no error.
void empty_folder(const std::string& path);
/// Removes a folder, calling `empty` for as long as it has entries, within reason.
void remove_folder(const std::string& path, const std::function<void()>& empty);

}  // namespace heddle
