#include "mrruntime/examples/examples.h"

namespace heddle::examples {
namespace {

/// Counts the points of a square that fall within a quarter circle. The points are those of the R2 sequence, which
/// covers the square more evenly than random ones do, and the same on any number of tasks.
struct Darts {
  void operator()(std::int64_t number, Emitter<Nothing, std::int64_t>& /*out*/) {
    const auto x = static_cast<double>(static_cast<std::uint64_t>(number) * 0xc13fa9a902a6328f >> 11) * 0x1p-53;
    const auto y = static_cast<double>(static_cast<std::uint64_t>(number) * 0x91e10da5c79e7b1d >> 11) * 0x1p-53;
    inside += x * x + y * y < 1 ? 1 : 0;
  }

  void finish(Emitter<Nothing, std::int64_t>& out) const { out.emit({}, inside); }

  std::int64_t inside = 0;
};

}  // namespace

/// Prints an estimate of pi.
void pi(Job& job) {
  const auto samples = job.options({}, {"samples"}).integer("samples", 100'000'000, 1, std::int64_t{1} << 53);
  const auto estimate = job.read(Numbers{samples, 1})
                            .map<Nothing, std::int64_t>(Darts())
                            .reducers(1)
                            .reduce<std::string_view, double>([samples](Nothing, auto& counts, auto& out) {
                              std::int64_t inside = 0;
                              for (const auto count : counts) inside += count;
                              out.emit("pi", 4 * static_cast<double>(inside) / static_cast<double>(samples));
                            })
                            .print();
  if (job.has_output()) estimate.write(Text());
}

}  // namespace heddle::examples
