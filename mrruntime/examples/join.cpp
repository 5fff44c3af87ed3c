#include "mrruntime/examples/examples.h"

namespace heddle::examples {
namespace {

/// The join key, then the side. Sorting by side brings a key's left rows first, so only those are held in memory.
using Key = std::pair<std::string_view, bool>;
using Row = std::pair<std::string_view, std::string_view>;

auto tag_as(bool is_right) {
  return [is_right](std::string_view line, Emitter<Key, std::string_view>& out) {
    const auto [key, rest] = cut(line);
    if (!line.empty()) out.emit({key, is_right}, rest);
  };
}

class Pairer {
 public:
  void operator()(const Key& key, Values<Key, std::string_view>& rows, Emitter<std::string_view, Row>& out) {
    if (key.second) return;
    left_.clear();
    ends_.assign(1, 0);
    for (const auto row : rows) {
      if (!rows.key().second) {
        hold(key.first, row, out.task());
        continue;
      }
      for (std::size_t i = 1; i < ends_.size(); ++i) {
        out.emit(key.first, {std::string_view(left_).substr(ends_[i - 1], ends_[i] - ends_[i - 1]), row});
      }
    }
  }

 private:
  void hold(std::string_view key, std::string_view row, const Task& task) {
    left_ += row;
    ends_.push_back(left_.size());
    // Both grow by doubling.
    if (3 * std::ssize(left_) + 24 * std::ssize(ends_) < task.spare_memory()) return;
    throw BadInput("the first input has too many rows with the key '" + std::string(key.substr(0, 200)) +
                   "' to hold in memory. Swap the two inputs, or raise --memory.");
  }

  std::string left_;
  std::vector<std::size_t> ends_;
};

}  // namespace

/// key <TAB> rest of the first input's line <TAB> rest of the second's, for every two lines with the same first field.
void join(Job& job) {
  const auto& inputs = job.inputs();
  if (inputs.size() != 2) throw BadInput("join needs two inputs: --input LEFT --input RIGHT.");
  job.read(Lines{{inputs[0]}})
      .map<Key, std::string_view>(tag_as(false))
      .also(job.read(Lines{{inputs[1]}}), tag_as(true))
      .group_by<1>()
      .reduce<std::string_view, Row>(Pairer())
      .write(Text());
}

}  // namespace heddle::examples
