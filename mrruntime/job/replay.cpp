#include "mrruntime/job/replay.h"

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "heddle/text.h"

namespace heddle::mr {

Replay Replay::parse(const std::string& text) {
  const auto [kind, rest] = cut(text, "-");
  const auto numbers = split(rest, ':');
  if ((kind != "map" && kind != "reduce") || numbers.size() != 4) {
    throw Error(Code::invalid, "--replay takes what a failed job printed, such as map-3:0:16:512.");
  }
  const auto number = [&](std::size_t i, int least) {
    return static_cast<int>(parse_integer(numbers[i], least, INT32_MAX));
  };
  Replay replay{{}, number(2, 1), number(3, 1) * mib};
  replay.task.is_map = kind == "map";
  replay.task.index = number(0, 0);
  replay.task.step = number(1, 0);
  return replay;
}

std::string Replay::str() const {
  return fmt::format("{}-{}:{}:{}:{}", task.is_map ? "map" : "reduce", task.index, task.step, slots, map_memory / mib);
}

}  // namespace heddle::mr
