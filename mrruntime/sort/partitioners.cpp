#include "mrruntime/sort/partitioners.h"

#include <algorithm>

#include "heddle/fold_table.h"
#include "mrruntime/sort/record.h"

namespace heddle::mr {
namespace {

/// The first eight bytes, as a number that sorts as they do.
std::uint64_t head_of(std::string_view key) {
  std::uint64_t word = 0;
  if (key.size() >= sizeof word) {
    word = load_word(key.data());
  } else {
    for (std::size_t i = 0; i < key.size(); ++i) word |= std::uint64_t{static_cast<unsigned char>(key[i])} << (8 * i);
  }
  return __builtin_bswap64(word);
}

class Ranges {
 public:
  Ranges(std::vector<std::string> cuts, bool spreads) : cuts_(std::move(cuts)), spreads_(spreads) {
    for (const auto& cut : cuts_) heads_.push_back(head_of(cut));
  }

  int operator()(std::string_view key) {
    // A search with no branch to mispredict finds the cuts that are below the key by their heads alone.
    const auto head = head_of(key);
    std::size_t below = 0;
    for (auto count = heads_.size(); count > 0; count /= 2) {
      const auto half = (count + 1) / 2;
      below += heads_[below + half - 1] < head ? half : 0;
    }
    if (below == heads_.size() || heads_[below] != head) return static_cast<int>(below);

    const auto [first, last] = std::equal_range(cuts_.begin() + static_cast<std::ptrdiff_t>(below), cuts_.end(), key);
    // A key that is a cut may end the range before it, and fill every range that starts with it.
    const auto choices = static_cast<std::size_t>(last - first) + 1;
    return static_cast<int>(last - cuts_.begin()) - (spreads_ && choices > 1 ? static_cast<int>(++turn_ % choices) : 0);
  }

 private:
  std::vector<std::string> cuts_;
  std::vector<std::uint64_t> heads_;
  bool spreads_;
  std::size_t turn_ = 0;
};

}  // namespace

detail::Partitioner make_partitioner(const detail::Stage& stage, int reducers, const std::vector<std::string>& cuts) {
  if (stage.partitioner) return stage.partitioner(reducers);
  const auto by_group = [group_size = stage.group_size](auto partition) -> detail::Partitioner {
    if (group_size == nullptr) return [=](std::string_view key, std::string_view) mutable { return partition(key); };
    return [=](std::string_view key, std::string_view) mutable { return partition(key.substr(0, group_size(key))); };
  };
  if (stage.by_range) return by_group(Ranges(cuts, stage.spreads_equal_keys && stage.group_size == nullptr));
  return by_group([reducers](std::string_view group) {
    // The low bits: a folding table's slots use the high ones.
    return static_cast<int>((detail::hash_bytes(group) & UINT32_MAX) * static_cast<std::uint64_t>(reducers) >> 32);
  });
}

std::vector<std::string> choose_cuts(std::vector<Sample> samples, int reducers) {
  std::ranges::sort(samples, {}, &Sample::key);
  double total = 0;
  for (const auto& sample : samples) total += sample.weight;
  std::vector<std::string> cuts;
  double passed = 0;
  for (const auto& sample : samples) {
    passed += sample.weight;
    while (std::ssize(cuts) + 1 < reducers && passed > total * static_cast<double>(cuts.size() + 1) / reducers) {
      // Every map gets the cuts, so each is only as long as it takes to follow the key before.
      const std::string_view before = &sample == samples.data() ? sample.key : (&sample - 1)->key;
      const auto shared = std::ranges::mismatch(before, sample.key).in1 - before.begin();
      cuts.push_back(sample.key.substr(0, shared + 1));
    }
  }
  return cuts;
}

}  // namespace heddle::mr
