// The job library. docs/writing-a-job.md is its manual.
//
//   job.read(format)                    gives a Source
//      .map<Key, Value>(mapper)         gives a Mapped, which can set how records are partitioned and grouped
//      .reduce<Key, Value>(reducer)     gives a Dataset; so do fold() and sort()
//      .write(format);                  or .map() again, for another stage
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "emitter.h"
#include "input.h"
#include "output.h"
#include "stage.h"
#include "text.h"

namespace heddle {

template <class Format>
class Source;
template <class Key, class Value>
class Mapped;
template <class Key, class Value>
class Dataset;

/// When a loop stops.
struct Until {
  int max_rounds = 0;
  /// Or as soon as a round leaves this counter at zero.
  std::string counter_group = {};
  std::string counter_name = {};
};

class Job {
 public:
  /// What the command line said.
  struct Request {
    Paths inputs;
    bool has_output = false;
    Settings settings;
    Settings options;
  };

  explicit Job(Request request) : request_(std::move(request)) {}

  /// The --input paths. Requires at least one.
  const Paths& inputs();
  bool has_output() const { return request_.has_output; }
  const Settings& settings() const { return request_.settings; }
  /// Names the job's own options, as in --pattern, and returns their values. Any other option is refused.
  const Settings& options(const std::vector<std::string>& required, const std::vector<std::string>& optional = {});
  /// Sends a local file or folder to every task, and returns the name to give Task::side_file.
  std::string ship(const std::string& path);

  template <class Format>
  Source<Format> read(Format format) {
    return {*this, std::move(format)};
  }

  /// Files called <name>-m-00000 or <name>-r-00000, for Emitter::emit_to.
  template <class Key, class Value = Nothing, class Format = Text>
  NamedOutput<Key, Value> named_output(const std::string& name, Format format = {}) {
    claim_output_name(name);
    return {std::make_shared<detail::OpenWriter<Key, Value>>([name, format = std::move(format)](Task& task) {
      // Several stages may write to it, and their tasks have the same numbers.
      const auto own_name = task.step() == 0 ? name : name + "-" + std::to_string(task.step() + 1);
      return std::make_unique<detail::FileWriter<Key, Value, Format>>(task, own_name, format);
    })};
  }

  /// Runs the stages that `body` defines again and again. It takes a Dataset, which is `initial` in the first round
  /// and its own last result after that. Returns the result of the last round.
  template <class Key, class Value, class Body>
  Dataset<Key, Value> loop(const Dataset<Key, Value>& initial, const Until& until, Body body) {
    const int first = open_loop();
    const Dataset<Key, Value> result = body(Dataset<Key, Value>(*this, initial.stage_, nullptr, true));
    close_loop(first, result.stage_, until);
    return {*this, result.stage_, nullptr, false};
  }

  // The rest is for the library.
  int add_stage();
  detail::Stage& stage(int index) { return stages_.at(index); }
  const std::deque<detail::Stage>& stages() const { return stages_; }
  const std::vector<std::string>& shipped() const { return shipped_; }
  /// Notes that a stage writes files of this name.
  void claim_output_name(const std::string& name);
  /// Throws BadInput if the definition and the command line do not fit together.
  void check() const;
  bool in_loop() const { return in_loop_; }

 private:
  void check_options() const;
  int open_loop();
  void close_loop(int first, int last, const Until& until);

  Request request_;
  std::deque<detail::Stage> stages_;
  std::vector<std::string> shipped_;
  std::vector<std::string> option_names_;
  std::set<std::string> output_names_;
  bool reads_inputs_ = false;
  bool in_loop_ = false;
};

/// The whole of a job program's main(). `define` runs in the client and again in every container, and must define
/// the same job each time.
int run_job(int argc, char** argv, const std::function<void(Job&)>& define);

/// A stage whose maps are known.
template <class Key, class Value>
class Mapped {
 public:
  /// Feeds this stage from another Source or Dataset too, through a mapper of its own.
  template <class Input, class Mapper>
  Mapped& also(const Input& input, Mapper mapper) {
    auto feed = input.feed();
    if (feed.source >= stage_) throw BadInput("a stage can read only the stages that were defined before it.");
    feed.map = [reader = input.reader(), mapper = std::move(mapper), outlet = outlet_](detail::Runtime& task,
                                                                                       const Split& split) {
      std::int64_t records = 0;
      auto* sink = task.shuffle() != nullptr ? task.shuffle() : task.next_stage();
      const auto emitted = Emitter<Key, Value>::run(task, sink, outlet.get(), [&](Emitter<Key, Value>& out) {
        detail::with_copy(mapper, out, [&](Mapper& map) {
          reader.read(split, task, [&](const auto&... fields) {
            if constexpr (requires { reader.records_in(fields...); }) {
              records += reader.records_in(fields...);
            } else {
              ++records;
            }
            map(fields..., out);
          });
        });
      });
      task.framework_counter("Map input records") += records;
      task.framework_counter("Map output records") += emitted;
    };
    stage().inputs.push_back(std::move(feed));
    return *this;
  }

  /// What progress and failures call this stage.
  Mapped& named(std::string name) {
    stage().name = std::move(name);
    return *this;
  }

  /// Overrides --reducers.
  Mapped& reducers(int count) {
    if (count < 1) throw BadInput("a stage needs at least one reducer. For maps alone, call write() after map().");
    stage().reducers = count;
    return *this;
  }

  /// `partitioner(key, reducers)` returns a number from 0 to reducers - 1.
  template <class Partitioner>
  Mapped& partition_by(Partitioner partitioner) {
    stage().partitioner = [partitioner](int reducers) {
      return [partitioner, reducers, decoder = Decoder()](std::string_view key, std::string_view) mutable {
        return static_cast<int>(partitioner(detail::decode<Key>(decoder, key), reducers));
      };
    };
    return *this;
  }

  /// Each reducer's keys come before the next one's. The ranges are chosen by running the mapper on a sample.
  Mapped& partition_by_range() {
    stage().by_range = true;
    return *this;
  }

  /// Secondary sort: keys that agree in their first `fields` fields reach the reducer as one group.
  template <std::size_t fields>
  Mapped& group_by() {
    stage().group_size = &Encoding<Key>::template prefix_size<fields>;
    stage().group_fields = fields;
    return *this;
  }

  /// Shrinks each map's output. `combiner` is either value(value, value), associative and commutative, or a reducer
  /// that emits this stage's own types. It may run any number of times, or never.
  template <class Combiner>
  Mapped& combine(Combiner combiner) {
    if constexpr (!std::is_invocable_r_v<Value, Combiner&, const Value&, const Value&>) {
      stage().combine = [combiner](detail::Runtime& task, detail::RecordStream& sorted, detail::RecordSink& combined) {
        Emitter<Key, Value>::run(task, &combined, nullptr,
                                 [&](auto& out) { run_reducer(task, sorted, nullptr, combiner, out); });
      };
    } else if constexpr (is_plain<Value>) {
      stage().folds = true;
      outlet_->folder = [combiner](detail::Runtime& task) {
        return std::make_unique<detail::FoldTable<Value, Combiner>>(task, combiner, *task.shuffle());
      };
    } else {
      combine(folding_reducer(std::move(combiner)));
    }
    return *this;
  }

  /// Calls reducer(key, values, out) for every group, in the order of the keys.
  template <class OutKey, class OutValue = Nothing, class Reducer>
  Dataset<OutKey, OutValue> reduce(Reducer reducer) {
    return finish<OutKey, OutValue>(
        [reducer = std::move(reducer), &stage = stage()](auto& task, auto& sorted, auto& out) {
          task.framework_counter("Reduce input groups") += run_reducer(task, sorted, stage.group_size, reducer, out);
        });
  }

  /// One record for each key, from `fold(value, value)` as both combiner and reducer.
  template <class Fold>
  Dataset<Key, Value> fold(Fold fold) {
    return combine(fold).template reduce<Key, Value>(folding_reducer(fold));
  }

  /// Every record as it is, in the order of the keys across all the reducers.
  Dataset<Key, Value> sort() {
    stage().by_range = stage().spreads_equal_keys = true;
    return finish<Key, Value>([](detail::Runtime& task, detail::RecordStream& sorted, Emitter<Key, Value>& out) {
      std::int64_t groups = 0;
      for_each_record(sorted, [&](bool repeats_key, const Key& key, const Value& value) {
        groups += repeats_key ? 0 : 1;
        out.emit(key, value);
      });
      task.framework_counter("Reduce input groups") += groups;
    });
  }

  /// Ends the stage with its maps: nothing is sorted, and each map's records stay in their order.
  Dataset<Key, Value> unsorted() {
    if (stage().reduce) throw BadInput("a map's output can be used once. Call map() again.");
    if (stage().folds || stage().combine) throw BadInput("a combiner needs reduce() after it.");
    return {*job_, stage_, outlet_, false};
  }

  /// Writes the maps' records as they come, to files called <name>-m-00000.
  template <class Format = Text>
  void write(Format format = {}, const std::string& name = "part") {
    unsorted().write(std::move(format), name);
  }

 private:
  template <class>
  friend class Source;
  template <class, class>
  friend class Dataset;

  explicit Mapped(Job& job) : job_(&job), stage_(job.add_stage()) {}
  detail::Stage& stage() { return job_->stage(stage_); }

  template <class Each>
  static void for_each_record(detail::RecordStream& stream, Each each) {
    Decoder keys;
    Decoder values;
    for (auto batch = stream.next_batch(); !batch.empty(); batch = stream.next_batch()) {
      for (const auto& record : batch) {
        each(record.repeats_key, detail::decode<Key>(keys, record.key()),
             detail::decode<Value>(values, record.value()));
      }
    }
  }

  template <class Reducer, class Out>
  static std::int64_t run_reducer(Task& task, detail::RecordStream& sorted, std::size_t (*group_size)(std::string_view),
                                  const Reducer& reducer, Out& out) {
    std::int64_t groups = 0;
    detail::with_copy(reducer, out, [&](Reducer& reduce) {
      groups = Values<Key, Value>::for_each_group(task, sorted, group_size,
                                                  [&](const Key& key, auto& values) { reduce(key, values, out); });
    });
    return groups;
  }

  template <class Fold>
  static auto folding_reducer(Fold fold) {
    static_assert(!detail::holds_view<Value>,
                  "a folded value outlives its record: use std::string, not std::string_view");
    return [fold = std::move(fold)](const Key& key, Values<Key, Value>& values, Emitter<Key, Value>& out) mutable {
      auto value = values.begin();
      Value total = *value;
      while (++value != values.end()) total = fold(std::move(total), *value);
      out.emit(key, total);
    };
  }

  template <class OutKey, class OutValue, class Body>
  Dataset<OutKey, OutValue> finish(Body body) {
    if (stage().reduce || !outlet_->writers.empty())
      throw BadInput("a map's output can be used once. Call map() again.");
    const auto outlet = std::make_shared<detail::Outlet<OutKey, OutValue>>();
    stage().reduce = [body = std::move(body), outlet](detail::Runtime& task, detail::RecordStream& sorted) {
      task.framework_counter("Reduce output records") += Emitter<OutKey, OutValue>::run(
          task, task.next_stage(), outlet.get(), [&](Emitter<OutKey, OutValue>& out) { body(task, sorted, out); });
    };
    return {*job_, stage_, outlet, false};
  }

  Job* job_;
  int stage_;
  std::shared_ptr<detail::Outlet<Key, Value>> outlet_ = std::make_shared<detail::Outlet<Key, Value>>();
};

/// Records from outside the job.
template <class Format>
class Source {
 public:
  /// Starts a stage that calls mapper(fields..., out) for every record.
  template <class Key, class Value = Nothing, class Mapper>
  Mapped<Key, Value> map(Mapper mapper) const {
    return Mapped<Key, Value>(*job_).also(*this, std::move(mapper));
  }

 private:
  friend Job;
  template <class, class>
  friend class Mapped;

  Source(Job& job, Format format) : job_(&job), format_(std::move(format)) {}
  const Format& reader() const { return format_; }
  detail::StageInput feed() const {
    return {[format = format_](const Planning& planning) { return format.splits(planning); }, -1, -1, {}};
  }

  Job* job_;
  Format format_;
};

/// The records that a stage gives. They stay binary on their way to later stages.
template <class Key, class Value = Nothing>
class Dataset {
 public:
  /// Starts a stage that calls mapper(key, value, out) for every record.
  template <class NextKey, class NextValue = Nothing, class Mapper>
  Mapped<NextKey, NextValue> map(Mapper mapper) const {
    return Mapped<NextKey, NextValue>(*job_).also(*this, std::move(mapper));
  }

  /// Writes the records to the job's output folder, in files called <name>-r-00000.
  template <class Format = Text>
  const Dataset& write(Format format = {}, const std::string& name = "part") const {
    job_->claim_output_name(name);
    const auto last = writable();
    last.outlet_->writers.push_back([name, format = std::move(format)](Task& task) {
      return std::make_unique<detail::FileWriter<Key, Value, Format>>(task, name, format);
    });
    return *this;
  }

  /// Has the command print the records as text: for a result of a few lines.
  const Dataset& print() const {
    writable().outlet_->writers.push_back(
        [](Task& task) { return std::make_unique<detail::Printer<Key, Value>>(task); });
    return *this;
  }

 private:
  friend Job;
  template <class, class>
  friend class Mapped;

  struct Reader {
    void read(const Split& split, detail::Runtime& task, auto&& each) const {
      Mapped<Key, Value>::for_each_record(task.open_earlier_output(split),
                                          [&](bool, const Key& key, const Value& value) { each(key, value); });
    }
  };

  Dataset(Job& job, int stage, std::shared_ptr<detail::Outlet<Key, Value>> outlet, bool is_loop_variable)
      : job_(&job), stage_(stage), outlet_(std::move(outlet)), is_loop_variable_(is_loop_variable) {}

  Reader reader() const { return {}; }
  /// close_loop() puts the right stage in place of this one.
  detail::StageInput feed() const { return {{}, stage_, is_loop_variable_ ? stage_ : -1, {}}; }

  /// No round of a loop knows that it is the last, so a loop's result is written by a stage of its own.
  Dataset writable() const {
    if (job_->in_loop()) throw BadInput("write and print the Dataset that loop() returns, not one inside the loop.");
    if (outlet_) return *this;
    return map<Key, Value>([](const Key& key, const Value& value, auto& out) { out.emit(key, value); }).unsorted();
  }

  Job* job_;
  int stage_;
  std::shared_ptr<detail::Outlet<Key, Value>> outlet_;
  bool is_loop_variable_;
};

}  // namespace heddle
