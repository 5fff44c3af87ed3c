#include "mrruntime/examples/examples.h"

/// The input's lines, in byte order across the parts.
void heddle::examples::sort(Job& job) {
  job.read(Lines{job.inputs()})
      .map<std::string_view>([](std::string_view line, auto& out) { out.emit(line); })
      .sort()
      .write(Text());
}
