// What mappers and reducers are handed: an Emitter for their output, and a reducer's Values.
#pragma once

#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "encoding.h"
#include "fold_table.h"
#include "output.h"
#include "stage.h"

namespace heddle {

template <class Key, class Value>
class Emitter;

namespace detail {

template <class Key, class Value>
using OpenWriter = std::function<std::unique_ptr<RecordWriter<Key, Value>>(Task&)>;

/// Where a stage's records go besides later stages. It is filled in after the stage's code is known.
template <class Key, class Value>
struct Outlet {
  std::vector<OpenWriter<Key, Value>> writers;
  std::function<std::unique_ptr<Folder<Value>>(Runtime&)> folder;
};

/// Runs `body` on a copy of a mapper or reducer, between its setup and its finish, if it has them.
template <class Function, class Out, class Body>
void with_copy(const Function& prototype, Out& out, Body body) {
  Function function = prototype;
  if constexpr (requires { function.setup(out.task()); }) function.setup(out.task());
  body(function);
  if constexpr (requires { function.finish(out); }) function.finish(out);
}

}  // namespace detail

/// More files beside the job's main output; see Job::named_output. A task makes its file on the first record.
template <class Key, class Value = Nothing>
struct NamedOutput {
  std::shared_ptr<const detail::OpenWriter<Key, Value>> open;
};

template <class Key, class Value = Nothing>
class Emitter {
 public:
  void emit(detail::Argument<Key> key, detail::Argument<Value> value = {}) {
    if constexpr (is_plain<Value>) {
      if (folder_) return folder_->add(detail::encode<Key>(key_bytes_, key), value);
    }
    ++emitted_;
    if (records_ != nullptr)
      records_->add(detail::encode<Key>(key_bytes_, key), detail::encode<Value>(value_bytes_, value));
    for (const auto& writer : writers_) writer->write(key, value);
  }

  template <class OtherKey, class OtherValue>
  void emit_to(const NamedOutput<OtherKey, OtherValue>& output, detail::Argument<OtherKey> key,
               detail::Argument<OtherValue> value = {}) {
    using Writer = detail::RecordWriter<OtherKey, OtherValue>;
    if (named_ == nullptr) throw BadInput("a combiner cannot write to a named output.");
    auto named = std::ranges::find(*named_, output.open.get(), &Named::output);
    if (named == named_->end()) {
      const std::shared_ptr<Writer> writer = (*output.open)(task_);
      named = named_->insert(named, {output.open.get(), writer.get(), [writer] { writer->finish(); }});
    }
    static_cast<Writer*>(named->writer)->write(key, value);
  }

  Task& task() { return task_; }
  /// Task::counter. In a hot loop, keep the reference.
  std::int64_t& counter(const std::string& group, const std::string& name) { return task_.counter(group, name); }

  /// For the library: runs `body` with an Emitter into `records` and `outlet`, and returns how many records it took.
  template <class Body>
  static std::int64_t run(detail::Runtime& task, detail::RecordSink* records, const detail::Outlet<Key, Value>* outlet,
                          Body body) {
    std::vector<Named> named;
    Emitter out(task, records, outlet != nullptr ? &named : nullptr);
    if (outlet != nullptr) {
      for (const auto& open : outlet->writers) out.writers_.push_back(open(task));
      if (outlet->folder && task.fold_memory() > 0) out.folder_ = outlet->folder(task);
    }
    body(out);
    for (const auto& writer : out.writers_) writer->finish();
    for (const auto& output : named) output.finish();
    if (!out.folder_) return out.emitted_;
    const auto counts = out.folder_->finish();
    task.framework_counter("Combine input records") += counts.inputs;
    task.framework_counter("Combine output records") += counts.outputs;
    return counts.added;
  }

 private:
  struct Named {
    const void* output;
    void* writer;
    std::function<void()> finish;
  };

  Emitter(Task& task, detail::RecordSink* records, std::vector<Named>* named)
      : task_(task), records_(records), named_(named) {}

  Task& task_;
  std::unique_ptr<detail::Folder<Value>> folder_;
  detail::RecordSink* records_;
  std::vector<std::unique_ptr<detail::RecordWriter<Key, Value>>> writers_;
  std::vector<Named>* named_;
  Encoder key_bytes_;
  Encoder value_bytes_;
  std::int64_t emitted_ = 0;
};

/// One group's values, in the order of their full keys. It can be walked once, and a std::string_view from it is valid
/// only until the next value.
template <class Key, class Value>
class Values {
 public:
  class Iterator {
   public:
    using value_type = Value;
    using difference_type = std::ptrdiff_t;

    Value operator*() const { return detail::decode<Value>(values_->value_decoder_, values_->record_->value()); }
    Iterator& operator++() {
      values_->advance();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !values_->in_group_; }

   private:
    friend Values;
    explicit Iterator(Values* values) : values_(values) {}
    Values* values_;
  };

  Iterator begin() { return Iterator(this); }
  std::default_sentinel_t end() const { return {}; }
  /// The full key of the current value, which differs within a group if the stage has group_by.
  Key key() { return detail::decode<Key>(key_decoder_, record_->key()); }

  /// For the library: calls each(key, values) for every group, and returns the number of groups.
  template <class Each>
  static std::int64_t for_each_group(Task& task, detail::RecordStream& stream,
                                     std::size_t (*group_size)(std::string_view), Each each) {
    Values values(stream);
    Decoder decoder;
    Encoder first_key;
    std::int64_t groups = 0;
    std::int64_t largest = 1000;
    for (values.load(); values.record_ != nullptr; ++groups) {
      first_key.clear();
      first_key.append(values.record_->key());
      if (group_size != nullptr) values.group_ = first_key.bytes().substr(0, group_size(first_key.bytes()));
      values.in_group_ = true;
      values.walked_ = 0;
      const auto key = detail::decode<Key>(decoder, first_key.bytes());
      each(key, values);
      while (values.in_group_) values.advance();
      if (values.walked_ > largest) task.note_large_group(detail::to_text(key), largest = values.walked_);
    }
    return groups;
  }

 private:
  explicit Values(detail::RecordStream& stream) : stream_(stream) {}

  void load() {
    const auto batch = stream_.next_batch();
    record_ = batch.empty() ? nullptr : batch.data();
    batch_end_ = record_ + batch.size();
  }

  void advance() {
    ++walked_;
    if (++record_ == batch_end_) load();
    in_group_ = record_ != nullptr && (record_->repeats_key || (group_ && record_->key().starts_with(*group_)));
  }

  detail::RecordStream& stream_;
  const detail::Record* record_ = nullptr;
  const detail::Record* batch_end_ = nullptr;
  std::optional<std::string_view> group_;
  bool in_group_ = false;
  std::int64_t walked_ = 0;
  Decoder key_decoder_;
  Decoder value_decoder_;
};

}  // namespace heddle
