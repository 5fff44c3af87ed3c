#pragma once

#include "common/storage/storage.h"

namespace heddle::storage {

/// Local and shared disks.
FileSystem& local_file_system();

}  // namespace heddle::storage
