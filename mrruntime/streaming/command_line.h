// Hadoop Streaming's command line.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace heddle::streaming {

struct CommandLine {
  std::vector<std::string> inputs;  ///< As typed.
  std::string output;
  std::map<std::string, std::string> properties;  ///< Under their present names.
  std::map<std::string, std::string> environment;
  /// "path" or "path#name".
  std::vector<std::string> files;
  std::vector<std::string> archives;
  bool background = false;
  bool verbose = false;
  bool help = false;
  /// Heddle's own options, such as --queue, with their values.
  std::vector<std::string> others;
  std::vector<std::string> notes;
};

/// Options may come in any order. `takes_value` names Heddle's own options, and says which have a value.
/// Throws Code::invalid.
CommandLine parse_command_line(const std::vector<std::string>& arguments,
                               const std::map<std::string, bool>& takes_value);

extern const char* const usage;

/// "name=value", cut at the first "=".
std::pair<std::string, std::string> parse_assignment(const std::string& option, const std::string& text);

}  // namespace heddle::streaming
