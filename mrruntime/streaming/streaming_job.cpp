#include "mrruntime/streaming/streaming_job.h"

#include "common/text.h"
#include "mrruntime/streaming/aggregate.h"
#include "mrruntime/streaming/command_words.h"
#include "mrruntime/streaming/map_input.h"
#include "mrruntime/streaming/script.h"

namespace heddle::streaming {
namespace {

using mr::Attempt;

constexpr std::size_t feed_size = 128 * kib;

/// Whether one of the four stream.{map,reduce}.{input,output} settings carries keys alone.
bool is_key_only(const Settings& settings, const std::string& name) {
  const auto protocol = to_lower(settings.text(name));
  if (protocol == "rawbytes" || protocol == "typedbytes") {
    throw Error(Code::invalid, "Heddle's Streaming carries text, and not {} ({}).", protocol, name);
  }
  return protocol == "keyonlytext";
}

LineCut line_cut(const Settings& settings, const std::string& phase) {
  const auto fields = settings.integer(fmt::format("stream.num.{}.output.key.fields", phase), 1, 0);
  return {settings.text(fmt::format("stream.{}.output.field.separator", phase), "\t"),
          is_key_only(settings, fmt::format("stream.{}.output", phase)) ? 0 : fields};
}

/// The command of a phase, or "" if its records pass through.
std::string command_of(const Settings& settings, const std::string& phase, std::string_view option) {
  auto command = settings.text(fmt::format("stream.{}.streamprocessor", phase));
  const auto name = simple_class_name(command);
  const auto parts = split(command, '.');
  const bool is_class = parts.size() > 2 && !name.empty() && std::isupper(static_cast<unsigned char>(name[0])) != 0 &&
                        name.size() > 2 && command.find_first_of(" /") == std::string::npos;
  if (!is_class) return command_words(command).empty() ? "" : command;
  if (name == "IdentityMapper" || name == "IdentityReducer") return "";
  if (name == "ValueAggregatorReducer" || name == "ValueAggregatorCombiner") return "aggregate";
  throw Error(Code::invalid, "{} {} is Java code, which Heddle cannot run. Give a command.", option, command);
}

std::optional<KeyFields> key_fields(const Settings& settings, const std::string& property, std::string options) {
  try {
    return KeyFields(options, settings.text("mapreduce.map.output.key.field.separator", "\t"));
  } catch (const Error& error) {
    throw error.within("-D " + property);
  }
}

std::optional<KeyFields> comparator_of(const Settings& settings) {
  const auto given = settings.text("mapreduce.job.output.key.comparator.class");
  if (given.empty() || given.ends_with("Text$Comparator")) return std::nullopt;
  if (simple_class_name(given) != "KeyFieldBasedComparator") {
    throw Error(Code::invalid,
                "the comparator {} is Java code, which Heddle cannot run. It has KeyFieldBasedComparator.", given);
  }
  const std::string property = "mapreduce.partition.keycomparator.options";
  return key_fields(settings, property, settings.text(property));
}

std::optional<KeyFields> partitioner_of(const Settings& settings) {
  const auto given = settings.text("mapred.partitioner.class", "HashPartitioner");
  if (simple_class_name(given) == "HashPartitioner") return std::nullopt;
  if (simple_class_name(given) != "KeyFieldBasedPartitioner") {
    throw Error(Code::invalid,
                "-partitioner {} is Java code, which Heddle cannot run. It has KeyFieldBasedPartitioner.", given);
  }
  const std::string property = "mapreduce.partition.keypartitioner.options";
  const auto fields = settings.integer("num.key.fields.for.partition", -1, -1, INT32_MAX);
  return key_fields(settings, property, fields >= 0 ? fmt::format("-k1,{}", fields) : settings.text(property));
}

bool writes_parts(const Settings& settings) {
  const auto given = settings.text("mapred.output.format.class", "TextOutputFormat");
  const auto name = simple_class_name(given);
  if (name == "TextOutputFormat" || name == "NullOutputFormat") return name == "TextOutputFormat";
  throw Error(Code::invalid,
              "-outputformat {} is Java code, which Heddle cannot run. It has TextOutputFormat and NullOutputFormat.",
              given);
}

/// Everything that the properties say. Reading it checks them.
struct Plan {
  explicit Plan(const Settings& settings)
      : input(settings),
        mapper(command_of(settings, "map", "-mapper")),
        combiner(command_of(settings, "combine", "-combiner")),
        reducer(command_of(settings, "reduce", "-reducer")),
        aggregates(to_lower(reducer) == "aggregate"),
        map_cut(line_cut(settings, "map")),
        reduce_cut(line_cut(settings, "reduce")),
        combine_cut(reduce_cut),
        reduce_separator(settings.text("stream.reduce.input.field.separator", "\t")),
        reduces_keys_only(is_key_only(settings, "stream.reduce.input")),
        output_separator(settings.text("mapreduce.output.textoutputformat.separator", "\t")),
        writes(writes_parts(settings)),
        lazy(settings.has("mapreduce.output.lazyoutputformat.outputformat")),
        layout{comparator_of(settings), aggregates || settings.flag("heddle.streaming.sort.values", true)},
        partitioner(partitioner_of(settings)) {
    is_key_only(settings, "stream.map.input");
    settings.flag("stream.non.zero.exit.is.failure", true);
    settings.integer("stream.jobconf.truncate.limit", -1);
    // A combiner's keys must be the mapper's.
    if (!settings.has("stream.num.reduce.output.key.fields") && map_cut.separator == reduce_cut.separator &&
        map_cut.key_fields > 0 && reduce_cut.key_fields > 0) {
      combine_cut = map_cut;
    }
  }

  InputFormat input;
  std::string mapper;
  std::string combiner;
  std::string reducer;
  bool aggregates;
  LineCut map_cut;
  LineCut reduce_cut;
  LineCut combine_cut;
  std::string reduce_separator;
  bool reduces_keys_only;
  std::string output_separator;
  bool writes;
  bool lazy;
  Layout::Options layout;
  std::optional<KeyFields> partitioner;
};

/// A task's part file.
class Part {
 public:
  Part(const Plan& plan, Attempt& task, bool keys_only) : plan_(plan), task_(task), keys_only_(keys_only) {
    if (plan.writes && !plan.lazy) open();
  }

  void operator()(const Pair& pair) {
    ++records;
    if (file_ == nullptr && !plan_.writes) return;
    if (file_ == nullptr) open();
    if (keys_only_) return Text().write(*file_, pair.first, Nothing());
    format_.write(*file_, pair.first, pair.second);
  }

  std::int64_t records = 0;

 private:
  void open() { file_ = &task_.create_part(fmt::format("part-{:05}", task_.index())); }

  const Plan& plan_;
  Attempt& task_;
  bool keys_only_;
  Text format_{plan_.output_separator};
  OutputFile* file_ = nullptr;
};

/// Sorted records as pairs, and as the lines that a combiner or reducer reads.
class SortedInput {
 public:
  SortedInput(const Plan& plan, Attempt& task, mr::RecordStream& sorted)
      : plan_(plan), task_(task), sorted_(sorted), layout_(plan.layout) {}

  /// Returns false at the end.
  template <class Each>
  bool for_next_batch(Each&& each) {
    const auto batch = sorted_.next_batch();
    for (const auto& record : batch) {
      const auto pair = layout_.read(record.key(), record.value());
      if (!record.repeats_key && (groups_ == 0 || pair.first != key_.bytes())) start_group(pair.first);
      ++group_size_;
      each(pair);
    }
    return !batch.empty();
  }

  template <class Each>
  void for_all(Each&& each) {
    while (for_next_batch(each)) {
    }
  }

  std::string_view next_lines() {
    lines_.clear();
    const auto append = [this](const Pair& pair) {
      lines_.append(pair.first);
      if (!plan_.reduces_keys_only) {
        plan_.reduce_separator.size() == 1 ? lines_.put(plan_.reduce_separator[0])
                                           : lines_.append(plan_.reduce_separator);
        lines_.append(pair.second);
      }
      lines_.put('\n');
    };
    while (lines_.size() < feed_size && for_next_batch(append)) {
    }
    return lines_.bytes();
  }

  /// Call it once, at the end.
  std::int64_t groups() {
    start_group("");
    return groups_ - 1;
  }

 private:
  void start_group(std::string_view key) {
    if (group_size_ > largest_) task_.note_large_group(key_.bytes(), largest_ = group_size_);
    ++groups_;
    group_size_ = 0;
    key_.clear();
    key_.append(key);
  }

  const Plan& plan_;
  Attempt& task_;
  mr::RecordStream& sorted_;
  Layout layout_;
  Encoder lines_;
  Encoder key_;
  std::int64_t groups_ = 0;
  std::int64_t group_size_ = 0;
  std::int64_t largest_ = 1000;
};

template <class Out>
Script::Take cutting(const LineCut& line_cut, Out& out) {
  return [&](std::string_view lines) { for_each_line(lines, [&](std::string_view line) { out(line_cut(line)); }); };
}

/// Hadoop gives a debug script files with the task's stdout, stderr, log and configuration, and then its command.
void run_with_debugger(const Workspace& workspace, const std::string& phase, const std::string& command,
                       const Script::Feed& feed, const Script::Take& take) {
  try {
    Script(workspace, phase == "map" ? "mapper" : "reducer", command).run(feed, take);
  } catch (mr::ScriptFailure& failure) {
    const auto debugger = workspace.task().settings().text(fmt::format("mapreduce.{}.debug.script", phase));
    if (debugger.empty()) throw;
    write_file(workspace.directory() + "/stderr", failure.stderr_tail);
    try {
      constexpr std::size_t most = 4 * kib;
      std::string said;
      Script(workspace, "debug script",
             fmt::format("{} /dev/null stderr /dev/null /dev/null '{}'", debugger, command_words(command).front().text))
          .run([] { return ""; }, [&](std::string_view lines) { said += lines.substr(0, most - said.size()); });
      failure.stderr_tail += said;
    } catch (const Error& error) {
      failure.stderr_tail += error.what();
    }
    throw;
  }
}

class Tasks {
 public:
  explicit Tasks(const Settings& settings) : plan(settings) {}

  void map(Attempt& task, const Split& split) {
    const auto pieces = pieces_of(split);
    workspace_.emplace(task, pieces);
    MapInput input(plan.input, pieces, task);
    std::int64_t records = 0;
    if (auto* shuffle = task.shuffle()) {
      Layout layout(plan.layout);
      auto out = [&](const Pair& pair) {
        ++records;
        layout.add(pair, *shuffle);
      };
      run_mapper(input, cutting(plan.map_cut, out));
    } else {
      Part part(plan, task, plan.map_cut.key_fields == 0);
      run_mapper(input, cutting(plan.map_cut, part));
      records = part.records;
    }
    task.framework_counter("Map output records") += records;
    if (input.skipped() == 0) return;
    task.framework_counter("Input lines skipped for their length") += input.skipped();
    task.add_note(
        "Lines longer than -D mapreduce.input.linerecordreader.line.maxlength were skipped; see the counters.");
  }

  void combine(Attempt& task, mr::RecordStream& sorted, mr::RecordSink& combined) const {
    SortedInput input(plan, task, sorted);
    Layout layout(plan.layout);
    auto out = [&](const Pair& pair) { layout.add(pair, combined); };
    if (plan.aggregates || plan.combiner == "aggregate") return aggregate(task, input, true, out);
    Script(workspace_.value(), "combiner", plan.combiner)
        .run([&] { return input.next_lines(); }, cutting(plan.combine_cut, out));
  }

  void reduce(Attempt& task, mr::RecordStream& sorted) {
    SortedInput input(plan, task, sorted);
    Part part(plan, task, !plan.aggregates && (plan.reducer.empty() ? plan.map_cut : plan.reduce_cut).key_fields == 0);
    if (plan.aggregates) {
      aggregate(task, input, false, std::ref(part));
    } else if (plan.reducer.empty()) {
      input.for_all(part);
    } else {
      run_with_debugger(
          workspace_.emplace(task, std::vector<InputPiece>()), "reduce", plan.reducer,
          [&] { return input.next_lines(); }, cutting(plan.reduce_cut, part));
    }
    task.framework_counter("Reduce input groups") += input.groups();
    task.framework_counter("Reduce output records") += part.records;
  }

  const Plan plan;

 private:
  void run_mapper(MapInput& input, const Script::Take& take) const {
    if (!plan.mapper.empty())
      return run_with_debugger(workspace_.value(), "map", plan.mapper, [&] { return input.next(); }, take);
    for (std::string_view lines; !(lines = input.next()).empty();) take(lines);
  }

  static void aggregate(const Attempt& task, SortedInput& input, bool combines, std::function<void(const Pair&)> out) {
    Aggregator aggregator(combines, task.spare_memory(), std::move(out));
    input.for_all([&](const Pair& pair) { aggregator.add(pair); });
    aggregator.finish();
  }

  /// Of the current attempt. A map's last combiner runs after map() has returned.
  std::optional<Workspace> workspace_;
};

}  // namespace

void define(Job& job) {
  const auto tasks = std::make_shared<Tasks>(job.settings());
  const auto& plan = tasks->plan;
  const auto attempt = [](detail::Runtime& task) -> Attempt& { return dynamic_cast<Attempt&>(task); };
  job.claim_output_name("part");
  auto& stage = job.stage(job.add_stage());
  stage.inputs.push_back(
      {[&plan, paths = job.inputs()](const Planning& planning) { return plan.input.splits(paths, planning); }, -1, -1,
       [=](detail::Runtime& task, const Split& split) { tasks->map(attempt(task), split); }});
  const auto reducers = mr::Tuning(job.settings()).reducers.value_or(1);
  if (reducers == 0) return;
  stage.reducers = reducers;
  stage.reduce = [=](detail::Runtime& task, mr::RecordStream& sorted) { tasks->reduce(attempt(task), sorted); };
  if (plan.aggregates || !plan.combiner.empty()) {
    stage.combine = [=](detail::Runtime& task, mr::RecordStream& sorted, mr::RecordSink& combined) {
      tasks->combine(attempt(task), sorted, combined);
    };
  }
  stage.partitioner = [&plan](int count) {
    return [&plan, count, layout = std::make_shared<Layout>(plan.layout)](std::string_view key,
                                                                          std::string_view value) {
      const auto original = layout->read(key, value).first;
      return hadoop_partition(plan.partitioner ? plan.partitioner->hash(original) : hadoop_hash(original, 1), count);
    };
  };
}

}  // namespace heddle::streaming
