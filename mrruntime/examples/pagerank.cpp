#include <cmath>

#include "mrruntime/examples/examples.h"

namespace heddle::examples {
namespace {

/// A page's rank, and its links with a space after each. Ranks add up to 1; 0 stands for the even start.
using Page = std::pair<double, std::string_view>;
/// A share of rank for a page, or the page itself.
using Message = std::tuple<double, bool, std::string_view>;

const std::string group = "PageRank";
const std::string pages = "Pages";
const std::string dead_ends = "Rank of pages with no links, in parts per 10^15";
const std::string moving = "Ranks that moved";
constexpr double parts = 1e15;

void read_links(std::string_view line, Emitter<std::string_view, std::string_view>& out) {
  std::optional<std::string_view> from;
  if (line.starts_with('#')) return;
  for_each_word(line, [&](std::string_view word) {
    if (from) out.emit(*from, word);
    out.emit(word, "");
    from = from.value_or(word);
  });
}

struct Gatherer {
  void operator()(std::string_view page, Values<std::string_view, std::string_view>& targets,
                  Emitter<std::string_view, Page>& out) {
    links.clear();
    for (const auto target : targets) {
      if (!target.empty()) links.append(target).push_back(' ');
    }
    out.emit(page, {0, links});
    ++count;
    without_links += links.empty() ? 1 : 0;
  }

  void finish(Emitter<std::string_view, Page>& out) const {
    out.counter(group, pages) += count;
    out.counter(group, "Pages with no links") += without_links;
  }

  std::string links;
  std::int64_t count = 0;
  std::int64_t without_links = 0;
};

struct Spreader {
  void setup(Task& task) { even = 1 / static_cast<double>(task.previous_counter(group, pages)); }

  void operator()(std::string_view name, const Page& page, Emitter<std::string_view, Message>& out) const {
    const auto rank = page.first > 0 ? page.first : even;
    const auto share = rank / static_cast<double>(std::max<std::int64_t>(std::ranges::count(page.second, ' '), 1));
    out.emit(name, {rank, true, page.second});
    for_each_word(page.second, [&](std::string_view target) { out.emit(target, {share, false, ""}); });
  }

  double even = 0;
};

struct Ranker {
  void setup(Task& task) {
    const auto count = static_cast<double>(task.previous_counter(group, pages));
    // A page with no links gives its rank to all. Before the first round, each has an even share.
    const auto measured = static_cast<double>(task.previous_counter(group, dead_ends)) / parts;
    const auto unspent =
        measured > 0 ? measured : static_cast<double>(task.previous_counter(group, "Pages with no links")) / count;
    base = (1 - damping + damping * unspent) / count;
  }

  void operator()(std::string_view name, Values<std::string_view, Message>& messages,
                  Emitter<std::string_view, Page>& out) {
    double rank = base;
    double before = 0;
    for (const auto [amount, is_page, its_links] : messages) {
      if (is_page) links = its_links;
      (is_page ? before : rank) += is_page ? amount : damping * amount;
    }
    out.emit(name, {rank, links});
    if (links.empty()) dead_end_rank += rank;
    if (std::abs(rank - before) > tolerance * before) ++moved;
  }

  void finish(Emitter<std::string_view, Page>& out) const {
    out.counter(group, dead_ends) += std::llround(dead_end_rank * parts);
    out.counter(group, moving) += moved;
  }

  double damping;
  double tolerance;
  double base = 0;
  double dead_end_rank = 0;
  std::int64_t moved = 0;
  std::string links = {};
};

}  // namespace

/// page <TAB> rank, from lines that each give a page and one or more pages that it links to.
void pagerank(Job& job) {
  const auto& options = job.options({}, {"iterations", "damping", "tolerance"});
  const Ranker ranker{options.real("damping", 0.85, 0, 0.999), options.real("tolerance", 1e-6, 0, 1)};
  const Until until{static_cast<int>(options.integer("iterations", 100, 1, 10'000)), group, moving};

  const auto graph = job.read(Lines{job.inputs()})
                         .map<std::string_view, std::string_view>(read_links)
                         .named("links")
                         .reduce<std::string_view, Page>(Gatherer());
  const auto round = [&](const Dataset<std::string_view, Page>& ranks) {
    return ranks.map<std::string_view, Message>(Spreader()).named("rank").reduce<std::string_view, Page>(ranker);
  };
  job.loop(graph, until, round)
      .map<std::string_view, double>(
          [](std::string_view name, const Page& page, auto& out) { out.emit(name, page.first); })
      .named("write")
      .fold(std::plus())
      .write(Text());
}

}  // namespace heddle::examples
