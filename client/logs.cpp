#include "client/logs.h"

#include "client/display.h"
#include "common/text.h"
#include "thrift/enum_names.h"

namespace heddle::client {

void copy_logs(Applications& applications, const std::string& id, int fd) {
  const auto listing = applications.list_logs(id);
  for (const auto& file : listing.files) {
    print(printable(fmt::format("==> {} {} on {} <==", file.container_id,
                                to_lower(wire::name_in(wire::_LogStream_VALUES_TO_NAMES, file.stream)), file.node)) +
              "\n",
          fd);
    bool open_line = false;
    for (std::int64_t offset = 0; offset < file.size;) {
      const auto bytes = applications.read_log(file, offset);
      if (bytes.empty()) break;
      print(bytes, fd);
      offset += std::ssize(bytes);
      open_line = !bytes.ends_with('\n');
    }
    if (open_line) print("\n", fd);
  }
  for (const auto& line : listing.missing) say("Some logs are missing: {}\n", printable(line));
}

}  // namespace heddle::client
