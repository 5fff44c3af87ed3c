// One program holds every fuzzer, so that the parsers are compiled and linked once.
#include <cstdint>
#include <cstdlib>
#include <map>
#include <span>
#include <string>

#include "test/fuzz/fuzz.h"

namespace {

using Run = void (*)(std::string_view);

std::map<std::string, Run>& fuzzers() {
  static std::map<std::string, Run> all;
  return all;
}

Run chosen = nullptr;

}  // namespace

heddle::fuzz::Fuzzer::Fuzzer(const char* name, Run run) { fuzzers().emplace(name, run); }

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names

/// libFuzzer leaves options with two dashes to us. With no choice, this lists the fuzzers.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  for (const auto& [name, run] : fuzzers()) {
    for (const char* argument : std::span(*arguments, *count)) {
      if (argument == "--fuzzer=" + name) chosen = run;
    }
  }
  if (chosen != nullptr) return 0;
  for (const auto& [name, run] : fuzzers()) fmt::print("{}\n", name);
  std::exit(*count > 1 ? 2 : 0);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen({reinterpret_cast<const char*>(data), size});
  return 0;
}

// NOLINTEND(readability-identifier-naming)
