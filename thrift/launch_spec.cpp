#include "thrift/launch_spec.h"

#include <set>

#include "common/crypto.h"
#include "common/error.h"
#include "common/files.h"
#include "common/units.h"

namespace heddle::rpc {

void check_files(const std::vector<wire::StagedFile>& files) {
  std::set<std::string_view> names;
  for (const auto& file : files) {
    if (!is_plain_name(file.name)) {
      throw Error(Code::invalid, "'{}' cannot name a shipped file. Use a name with no folder in it.", file.name);
    }
    if (!names.insert(file.name).second) {
      throw Error(Code::invalid, "two shipped files are named '{}'. Rename one, as in path#other-name.", file.name);
    }
    if (!is_sha256_hex(file.hash) || file.size < 0)
      throw Error(Code::invalid, "'{}' has no valid hash and size", file.name);
  }
}

void check_launch_spec(const wire::LaunchSpec& spec) {
  if (spec.command.empty()) throw Error(Code::invalid, "the command is empty");
  constexpr std::int64_t largest = 4 * mib;  // Twice what Linux lets a program start with by default.
  std::int64_t size = 0;
  const auto check_text = [&](const std::string& text) {
    if ((size += std::ssize(text) + 1) > largest)
      throw Error(Code::limit, "a command and its variables may take {}", format_bytes(largest));
    if (text.find('\0') != std::string::npos) throw Error(Code::invalid, "a command or variable holds a NUL byte");
  };
  check_text(spec.directory);
  for (const auto& word : spec.command) check_text(word);
  for (const auto& [name, value] : spec.environment) {
    check_text(name);
    check_text(value);
    if (name.empty() || name.find('=') != std::string::npos) {
      throw Error(Code::invalid, "'{}' cannot name an environment variable", name);
    }
  }
  check_files(spec.files);
}

}  // namespace heddle::rpc
