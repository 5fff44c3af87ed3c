#include "resourcemanager/store/group_commit.h"

namespace heddle::rm {

void GroupCommit::add(Batch batch) {
  if (!store_ || batch.empty()) return;
  batch.merge(next_.batch);  // Of two values for one key, the newer stays.
  next_.batch = std::move(batch);
  if (!committing_) commit_next();
}

void GroupCommit::when_stored(std::function<void()> action) {
  if (!committing_) return action();
  (next_.batch.empty() ? *committing_ : next_).actions.push_back(std::move(action));
}

void GroupCommit::commit_next() {
  const Group& group = committing_.emplace(std::exchange(next_, {}));
  writer_.run([this, &group] { store_->commit(group.batch, epoch_); },
              [this, &group](const std::optional<Error>& error) {
                if (error) throw Error(*error);
                const auto actions = group.actions;
                committing_.reset();
                if (!next_.batch.empty()) commit_next();
                for (const auto& action : actions) action();
              });
}

}  // namespace heddle::rm
