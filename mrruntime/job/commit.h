// A job's output appears whole or not at all.
//
// Each attempt writes to a folder of its own within the work folder, which lies beside the output. The master picks one
// attempt for each task and journals their files. publish() then gathers those in one folder and renames it.
#pragma once

#include <string>
#include <vector>

#include "common/ids.h"

namespace heddle::mr {

/// The file in an attempt's folder that later stages read.
inline constexpr const char* next_stage_file = "_records";

class WorkFolder {
 public:
  /// For the client: refuses an output that is in the way.
  static void check_output(const std::string& output, bool overwrite);
  /// For the client: makes the work folder, and any missing parent of the output.
  static WorkFolder create(const std::string& output, const ApplicationId& id);

  static std::string name_for(const std::string& application) { return ".heddle-" + application; }

  WorkFolder(std::string path, std::string output) : path_(std::move(path)), output_(std::move(output)) {}

  const std::string& path() const { return path_; }
  std::string attempt_folder(const std::string& attempt_id) const { return path_ + "/" + attempt_id; }

  /// `files` are "<attempt id>/<name>". After a crash at any point, calling this again finishes the same result,
  /// unless was_published.
  void publish(const std::vector<std::string>& files, bool success_marker, bool overwrite) const;
  /// For a master that finds a commit in the journal.
  bool was_published(const std::vector<std::string>& files) const;
  /// For a master that starts the job again.
  void remove_attempts() const;
  void remove() const;

 private:
  std::string path_;
  std::string output_;
};

}  // namespace heddle::mr
