// Users' folders inside a daemon's. The daemon makes and removes the folder itself, in a parent that users cannot
// write. All that is in it is touched only with its owner's rights, so a link planted there gains its owner nothing.
#pragma once

#include <string>

#include "common/accounts.h"
#include "common/files.h"

namespace heddle::nm {

/// With mode 0700. Returns false if the user already has it, and throws if another has.
bool make_folder_for(const UnixAccount& user, const std::string& path);
/// A folder of the daemon's that users can pass through, but not list or write.
void make_passage(const std::string& path);
/// For root: whether an account with no rights of its own cannot enter the folder. It asks the kernel.
bool shuts_users_out(const std::string& folder);
/// As remove_tree, for a user's folder or one of the daemon's that holds such folders.
void remove_as_owner(const std::string& path);
/// The file's user and group, with no look-up.
UnixAccount owner_of(const File& file);

}  // namespace heddle::nm
