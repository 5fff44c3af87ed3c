// The command lines of `heddle mr` and `heddle streaming`.
#include "client/cli.h"
#include "client/commands/mapreduce.h"
#include "client/container_memory.h"
#include "client/exit_codes.h"
#include "mrruntime/examples/catalog.h"
#include "mrruntime/job/properties.h"
#include "mrruntime/streaming/command_line.h"
#include "mrruntime/streaming/streaming_job.h"

namespace heddle::client {
namespace {

struct JobLine {
  MapReduceCommand job;
  Words definitions;
  std::optional<int> reducers;
  std::string codec;
  bool background = false;
  bool help = false;
};

void add_job_options(Cli& cli, Options& command, MapReduceCommand& job) {
  command.parsed("--memory", job.memory, parse_container_memory, "SIZE", "For each task (default: a core's share)")
      .flag("--overwrite", job.overwrite, "Replace the output, once the job has succeeded")
      .flag("--dry-run", job.dry_run, "Print the plan, and run nothing")
      .text("--replay", job.replay, "TASK", "Run one failed task here");
  cli.add_submit_options(command, false);
}

int run_job(const Cli& cli, JobLine& line) {
  line.job.submit = cli.submit_options();
  line.job.submit.detach |= line.background;
  line.job.typed = cli.typed();
  return run_mapreduce(std::move(line.job));
}

int run_mr(const Cli& cli, JobLine& line) {
  auto& properties = line.job.properties;
  for (const auto& text : line.definitions) {
    auto [name, value] = streaming::parse_assignment("-D", text);
    properties[mr::current_name(name)] = std::move(value);
  }
  if (line.reducers) properties["mapreduce.job.reduces"] = std::to_string(*line.reducers);
  if (!line.codec.empty()) {
    mr::parse_codec(line.codec);
    properties["mapreduce.output.fileoutputformat.compress"] = "true";
    properties["mapreduce.output.fileoutputformat.compress.codec"] = line.codec;
  }
  if (line.job.program == streaming::job_name)
    throw Error(Code::invalid, "run Streaming jobs with `heddle streaming`.");
  return run_job(cli, line);
}

/// A job's own options, such as --pattern, are known only to the job. And a shell makes many words of --input *.txt.
void take_job_options(const std::map<std::string, bool>& takes_value, Words& words, MapReduceCommand& job) {
  Words kept;
  bool has_job = false;
  bool after_input = false;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const auto& word = words[at];
    const auto equals = word.find('=');
    const auto option = takes_value.find(word.substr(0, equals));
    const bool value_may_follow = equals == std::string::npos && at + 1 < words.size();
    if (word.starts_with("--") && word.size() > 2 && option == takes_value.end()) {
      const bool has_value =
          value_may_follow && (!words[at + 1].starts_with("--") || !takes_value.contains(words[at + 1]));
      job.options[word.substr(2, equals - 2)] = has_value                     ? words[++at]
                                                : equals == std::string::npos ? ""
                                                                              : word.substr(equals + 1);
    } else if (word.starts_with('-')) {
      kept.push_back(word);
      if (option != takes_value.end() && option->second && value_may_follow) kept.push_back(words[++at]);
    } else if (std::exchange(has_job, true) && after_input) {
      kept.insert(kept.end(), {"--input", word});
      continue;
    } else {
      kept.push_back(word);
    }
    after_input = word == "--input";
  }
  words = std::move(kept);
}

void add_mr(Cli& cli) {
  auto& line = cli.root().keep<JobLine>();
  auto& job = line.job;
  std::string jobs = "Built-in jobs:\n";
  for (const auto& builtin : mr::builtin_jobs()) jobs += fmt::format("  {:14}{}\n", builtin.name, builtin.summary);
  auto mr = cli.command(cli.root(), "mr", "Run a MapReduce job: a built-in one, or your own program", "",
                        [&] { return run_mr(cli, line); });
  mr.footer(jobs + "\nExample:\n  heddle mr wordcount --input books --output counts")
      .word("job", job.program, "A built-in job, or a path such as ./my-job")
      .list("--input", job.inputs, "PATH...", "Files, folders or globs")
      .text("--output", job.output, "FOLDER", "A folder that does not exist yet")
      .parsed("--reducers", line.reducers, integer_in(1, mr::max_reducers), "N",
              "Default: one for each core that it can use")
      .text("--compress", line.codec, "CODEC", "Write gzip, bzip2, zstd or deflate")
      .list("-D", line.definitions, "NAME=VALUE", "Set a property")
      .list("--file", job.files, "PATH", "Ship a file or folder to every task")
      .list("--archive", job.archives, "PATH", "Ship an archive, unpacked")
      .intercept([mr, &job](Words& words) { take_job_options(mr.spellings(), words, job); });
  add_job_options(cli, mr, job);
}

/// Hadoop's options have a syntax of their own. Only Heddle's are left in `words`.
void take_streaming_words(std::map<std::string, bool> takes_value, Words& words, JobLine& into) {
  for (const char* hadoops : {"-h", "--help"}) takes_value.erase(hadoops);
  auto line = streaming::parse_command_line(words, takes_value);
  into.help = line.help;
  words = line.help ? Words() : std::move(line.others);
  if (line.verbose && !line.help) {
    for (const auto& [name, value] : line.properties) fmt::print("STREAM: {}={}\n", name, value);
    std::fflush(stdout);
  }
  into.background = line.background;
  auto& job = into.job;
  job.program = streaming::job_name;
  job.inputs = std::move(line.inputs);
  job.output = std::move(line.output);
  job.properties = std::move(line.properties);
  job.script_environment = std::move(line.environment);
  job.files = std::move(line.files);
  job.archives = std::move(line.archives);
  job.notes = std::move(line.notes);
}

void add_streaming(Cli& cli) {
  auto& line = cli.root().keep<JobLine>();
  auto command =
      cli.command(cli.root(), "streaming", "Run scripts as a MapReduce job, with Hadoop Streaming's options", "", [&] {
        if (line.help) return std::fputs(streaming::usage, stdout) < 0 ? 1 : exit_success;
        return run_job(cli, line);
      });
  command.intercept([command, &line](Words& words) { take_streaming_words(command.spellings(), words, line); });
  add_job_options(cli, command, line.job);
}

}  // namespace

void add_job_commands(Cli& cli) {
  add_mr(cli);
  add_streaming(cli);
}

}  // namespace heddle::client
