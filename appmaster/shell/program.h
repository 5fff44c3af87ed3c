// Getting a user's command ready to start, inside its container.
#pragma once

#include <string>
#include <vector>

#include "common/process.h"

namespace heddle::shell {

/// A command that would not start however often it were tried.
struct NotRunnable {
  std::string message;
  int exit_code;  ///< 126 or 127, as in a shell.
};

/// This process's variables, with those of `--env` in their places.
Environment command_environment();
/// The variables of `--env` alone.
Environment chosen_variables();

/// What a command's first word means on this node.
class Program {
 public:
  /// Looks among the shipped files, then on the PATH of `environment`. Throws NotRunnable.
  Program(const std::string& word, const Environment& environment);

  const std::string& word() const { return word_; }
  /// Sets the program and its arguments. `words` starts with word().
  void apply(std::vector<std::string> words, Command& command) const;

 private:
  [[noreturn]] void refuse(int exit_code, const std::string& cause) const;
  [[noreturn]] void refuse_missing() const;
  void check_interpreter(std::string_view first_line) const;

  std::string word_;
  std::string path_;
  bool needs_shell_ = false;
};

/// Stands for an array's line in a command, or with no lines, for the index.
inline constexpr std::string_view line_placeholder = "{}";

/// Puts `text` in place of each placeholder, and returns whether there was one.
bool fill_placeholders(std::vector<std::string>& command, const std::string& text);
/// The words that run `line`: in place of each placeholder, else as the last word, or with no `command`, in a shell.
std::vector<std::string> command_for_line(std::vector<std::string> command, const std::string& line);

}  // namespace heddle::shell
