#include "mrruntime/job/commit.h"

#include <algorithm>

#include "common/error.h"
#include "common/files.h"
#include "common/storage/storage.h"

namespace heddle::mr {
namespace {

Error output_exists(const std::string& output) {
  return {Code::already_exists, "Output directory {} already exists. Remove it, or add --overwrite.", output};
}

void make_folders(storage::FileSystem& files, const std::string& path) {
  if (files.is_directory(path)) return;
  make_folders(files, parent_path(path));
  if (files.make_directory(path)) files.sync(parent_path(path));
}

}  // namespace

void WorkFolder::check_output(const std::string& output, bool overwrite) {
  auto& files = storage::file_system(output);
  if (!is_plain_name(base_name(output)))
    throw Error(Code::invalid, "{} cannot be the output. Name a new folder.", output);
  if (!files.exists(output)) return;
  if (!overwrite) throw output_exists(output);
  if (!files.is_directory(output))
    throw Error(Code::already_exists, "{} is a file, and --overwrite replaces only folders.", output);
  if ((absolute_path(".") + "/").starts_with(files.canonical(output) + "/")) {
    throw Error(Code::invalid, "--overwrite would remove the working directory, which is within {}.", output);
  }
}

WorkFolder WorkFolder::create(const std::string& output, const ApplicationId& id) {
  auto& files = storage::file_system(output);
  const auto parent = parent_path(output);
  WorkFolder folder(fmt::format("{}/{}", parent == "/" ? "" : parent, name_for(id.str())), output);
  try {
    make_folders(files, parent);
    // Two clusters can give the same id.
    while (!files.make_directory(folder.path_)) folder.path_ += "+";
    files.make_directory(folder.path_ + "/gathered");  // Now, so that was_published can read its absence.
  } catch (const Error& error) {
    throw error.within("cannot write the output " + output);
  }
  return folder;
}

bool WorkFolder::was_published(const std::vector<std::string>& files) const {
  auto& system = storage::file_system(path_);
  const auto has_moved = [&](const std::string& file) {
    return !system.exists(fmt::format("{}/{}", path_, file)) &&
           system.exists(fmt::format("{}/{}", output_, base_name(file)));
  };
  return !system.exists(path_ + "/gathered") && system.is_directory(output_) && std::ranges::all_of(files, has_moved);
}

void WorkFolder::remove_attempts() const {
  auto& system = storage::file_system(path_);
  for (const auto& name : system.list(path_)) {
    if (name.starts_with("attempt_")) system.remove_tree(attempt_folder(name));
  }
}

// gathered/ fills with the files, and is then renamed to the output. To overwrite, the old output is first moved to
// replaced/.
void WorkFolder::publish(const std::vector<std::string>& files, bool success_marker, bool overwrite) const {
  auto& system = storage::file_system(path_);
  const auto gathered = path_ + "/gathered";
  if (!system.is_directory(path_)) {
    throw Error(Code::not_found, "the job's work folder {} is gone, or is not shared with its master's node.", path_);
  }
  system.make_directory(gathered);
  for (const auto& file : files) {
    const auto target = fmt::format("{}/{}", gathered, base_name(file));
    try {
      system.rename(fmt::format("{}/{}", path_, file), target);
    } catch (const Error& error) {
      if (error.code() != Code::not_found || !system.stat(target)) throw;
    }
  }
  if (const auto marker = gathered + "/_SUCCESS"; success_marker && !system.stat(marker))
    system.create(marker, storage::Reading::later)->close();
  system.sync(gathered);

  const auto replaced = path_ + "/replaced";
  if (overwrite && !system.stat(replaced) && system.stat(output_)) system.rename(output_, replaced);
  try {
    system.rename(gathered, output_);
  } catch (const Error& error) {
    if (error.code() == Code::already_exists) {
      throw Error(Code::already_exists, "{} appeared while the job ran, and was left as it is.", output_);
    }
    if (system.stat(replaced)) system.rename(replaced, output_);
    throw;
  }
  system.sync(parent_path(output_));
}

void WorkFolder::remove() const {
  auto& system = storage::file_system(path_);
  // A job that died between the two renames of an overwrite still has the old output.
  const auto replaced = path_ + "/replaced";
  if (system.is_directory(replaced) && system.is_directory(path_ + "/gathered") && !system.stat(output_)) {
    system.rename(replaced, output_);
  }
  system.remove_tree(path_);
}

}  // namespace heddle::mr
