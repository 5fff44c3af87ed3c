#include "client/cli.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "client/commands/commands.h"
#include "client/commands/queues.h"
#include "client/commands/simulate.h"
#include "client/exit_codes.h"
#include "common/policy.h"
#include "common/process.h"
#include "common/text.h"
#include "common/units.h"
#include "mrruntime/examples/catalog.h"
#include "mrruntime/job/properties.h"
#include "mrruntime/streaming/command_line.h"
#include "mrruntime/streaming/streaming_job.h"

namespace heddle::client {
namespace {

/// An option whose text goes through one of our own parsers.
template <class Target, class Parse>
CLI::Option* add_parsed(CLI::App& app, const std::string& name, Target& target, Parse parse, const std::string& kind,
                        const std::string& help) {
  const auto read = [&target, name, parse](const std::string& text) {
    try {
      target = parse(text);
    } catch (const Error& error) {
      throw error.within(name);
    }
  };
  return app.add_option_function<std::string>(name, read, help)->type_name(kind);
}

CLI::Option* add_list(CLI::App& app, const std::string& name, std::vector<std::string>& target, const std::string& kind,
                      const std::string& help) {
  // One word at a time, and as it is: CLI11 would take "[a,b]" for a list.
  return app
      .add_option_function<std::string>(
          name, [&target](const std::string& text) { target.push_back(text); }, help)
      ->trigger_on_parse()
      ->type_name(kind);
}

std::int64_t parse_some_cores(const std::string& text) {
  const auto millicores = parse_millicores(text);
  if (millicores == 0) throw Error(Code::invalid, "'{}' is no cores at all. Give at least 0.001.", text);
  return millicores;
}

auto integer_in(int least, int most) {
  return [=](const std::string& text) { return static_cast<int>(parse_integer(text, least, most)); };
}

class Cli {
 public:
  explicit Cli(std::vector<std::string> arguments) : typed_(std::move(arguments)) {
    app_.set_version_flag("--version", "heddle " HEDDLE_VERSION);
    app_.footer(std::string("With no cluster given, a command runs its own private one.\n\n") + exit_code_help);
    app_.get_formatter()->column_width(28);
    add_cluster_option(app_);
    add_mapreduce();
    add_streaming();
    add_run();
    add_applications();
    add_queues();
    add_simulate();
    add_nodes();
    add_cluster();
    add_daemons();
  }

  int run() {
    std::vector<std::string> words(typed_.begin() + 1, typed_.end());
    take_streaming_words(words);
    if (action_) return action_();
    take_job_options(words);
    take_run_command(words);
    return parse(app_, std::move(words)) ? action_() : exit_success;
  }

 private:
  /// Returns false if it has printed help instead.
  bool parse(CLI::App& app, std::vector<std::string> words) {
    std::ranges::reverse(words);
    try {
      app.parse(words);
    } catch (const CLI::Success& done) {
      app.exit(done);
      return false;
    } catch (const CLI::ParseError& error) {
      refuse(app, error.what());
    }
    if (!action_) refuse(app, "");
    return true;
  }

  /// Names the first word that fits nothing, and what it most resembles.
  [[noreturn]] static void refuse(const CLI::App& root, const std::string& complaint) {
    const CLI::App* app = &root;
    std::string path = root.get_name();
    while (app->remaining().empty() && !app->get_subcommands().empty()) {
      app = app->get_subcommands().front();
      path += " " + app->get_name();
    }
    std::vector<std::string> commands;
    for (const auto* command : app->get_subcommands({})) commands.push_back(command->get_name());
    if (app->remaining().empty()) {
      if (complaint.empty())
        throw Error(Code::invalid, "`{}` needs a command: {}. See `{} --help`.", path, join(commands, ", "), path);
      throw Error(Code::invalid, "{}. See `{} --help`.", complaint, path);
    }
    const auto word = app->remaining().front();
    const bool is_option = word.starts_with('-');
    std::vector<std::string> options;
    for (const auto* option : app->get_options()) options.push_back(option->get_name());
    const auto hint = suggest(word.substr(0, word.find('=')), is_option ? options : commands);
    throw Error(Code::invalid, "{} '{}'.{}",
                is_option          ? "unknown option"
                : commands.empty() ? "unexpected word"
                                   : "unknown command",
                word, hint.empty() ? fmt::format(" See `{} --help`.", path) : hint);
  }

  CLI::App& command(CLI::App& parent, const std::string& name, const std::string& help, const std::string& example,
                    std::function<int()> action) {
    auto& app = *parent.add_subcommand(name, help);
    app.footer(example.empty() ? "" : "Example:\n  " + example);
    if (action) app.callback([this, action = std::move(action)] { action_ = action; });
    return app;
  }

  void add_cluster_option(CLI::App& app) {
    app.add_option("--cluster", cluster_, "The cluster's folder (default: $HEDDLE_CLUSTER)")->type_name("DIR");
  }

  void add_submit_options(CLI::App& app) {
    add_cluster_option(app);
    app.add_option("--name", submit_.name, "What listings call it")->type_name("NAME");
    app.add_option("--queue", submit_.queue, "The queue to run in")->type_name("NAME");
    add_parsed(app, "--priority", submit_.priority, integer_in(-max_priority, max_priority), "N",
               "Higher goes first (default: 0)");
    app.add_flag("--detach", submit_.detach, "Print the id, and do not wait");
    app.add_flag("--quiet", submit_.quiet, "Print only what went wrong");
    app.add_option("--config", submit_.config, "Configure the private cluster")->type_name("FILE");
  }

  SubmitOptions submit_options() {
    submit_.cluster = cluster_;
    return submit_;
  }

  void add_job_options(CLI::App& app) {
    add_parsed(app, "--memory", job_.memory, parse_memory, "SIZE", "For each task (default: a core's share)");
    app.add_flag("--overwrite", job_.overwrite, "Replace the output, once the job has succeeded");
    app.add_flag("--dry-run", job_.dry_run, "Print the plan, and run nothing");
    app.add_option("--replay", job_.replay, "Run one failed task here")->type_name("TASK");
    add_submit_options(app);
  }

  int run_job() {
    job_.submit = submit_options();
    job_.typed = typed_;
    return run_mapreduce(std::move(job_));
  }

  void add_mapreduce() {
    auto& app = command(app_, "mr", "Run a MapReduce job: a built-in one, or your own program", "", [this] {
      for (const auto& text : definitions_) {
        auto [name, value] = streaming::parse_assignment("-D", text);
        job_.properties[mr::current_name(name)] = std::move(value);
      }
      if (reducers_) job_.properties["mapreduce.job.reduces"] = std::to_string(*reducers_);
      if (!codec_.empty()) {
        mr::parse_codec(codec_);
        job_.properties["mapreduce.output.fileoutputformat.compress"] = "true";
        job_.properties["mapreduce.output.fileoutputformat.compress.codec"] = codec_;
      }
      if (job_.program == streaming::job_name)
        throw Error(Code::invalid, "run Streaming jobs with `heddle streaming`.");
      return run_job();
    });
    std::string jobs = "Built-in jobs:\n";
    for (const auto& job : mr::builtin_jobs()) jobs += fmt::format("  {:14}{}\n", job.name, job.summary);
    app.footer(jobs + "\nExample:\n  heddle mr wordcount --input books --output counts");
    app.add_option("job", job_.program, "A built-in job, or a path such as ./my-job")->required()->type_name("");
    add_list(app, "--input", job_.inputs, "PATH...", "Files, folders or globs");
    app.add_option("--output", job_.output, "A folder that does not exist yet")->type_name("FOLDER");
    add_parsed(app, "--reducers", reducers_, integer_in(1, mr::max_reducers), "N",
               "Default: one for each core that it can use");
    app.add_option("--compress", codec_, "Write gzip, bzip2, zstd or deflate")->type_name("CODEC");
    add_list(app, "-D", definitions_, "NAME=VALUE", "Set a property");
    add_list(app, "--file", job_.files, "PATH", "Ship a file or folder to every task");
    add_list(app, "--archive", job_.archives, "PATH", "Ship an archive, unpacked");
    add_job_options(app);
  }

  /// Where the command's name is, after any options of `heddle` itself.
  static std::size_t command_position(const std::vector<std::string>& words) {
    std::size_t at = 0;
    while (at < words.size() && words[at].starts_with("--cluster")) at += words[at] == "--cluster" ? 2 : 1;
    return at;
  }

  /// A job's own options, such as --pattern, are known only to the job. And a shell makes many words of --input *.txt.
  void take_job_options(std::vector<std::string>& words) {
    const auto start = command_position(words);
    if (start >= words.size() || words[start] != "mr") return;
    const auto& app = *app_.get_subcommand("mr");
    std::vector<std::string> kept(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(start));
    bool has_job = false;
    bool after_input = false;
    for (auto at = start; at < words.size(); ++at) {
      const auto& word = words[at];
      const auto equals = word.find('=');
      const auto* option = word.starts_with('-') ? app.get_option_no_throw(word.substr(0, equals)) : nullptr;
      if (word.starts_with("--") && word.size() > 2 && option == nullptr) {
        const bool has_value = equals == std::string::npos && at + 1 < words.size() &&
                               (!words[at + 1].starts_with("--") || app.get_option_no_throw(words[at + 1]) == nullptr);
        job_.options[word.substr(2, equals - 2)] = has_value                     ? words[++at]
                                                   : equals == std::string::npos ? ""
                                                                                 : word.substr(equals + 1);
      } else if (word.starts_with('-') || at == start) {
        kept.push_back(word);
        if (option != nullptr && option->get_expected_min() > 0 && equals == std::string::npos &&
            at + 1 < words.size()) {
          kept.push_back(words[++at]);
        }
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

  void add_streaming() {
    command(app_, "streaming", "Run scripts as a MapReduce job, with Hadoop Streaming's options", "", {});
  }

  /// Hadoop's options have a syntax of their own. Only Heddle's go through CLI11.
  void take_streaming_words(const std::vector<std::string>& words) {
    const auto start = command_position(words);
    if (start >= words.size() || words[start] != "streaming") return;
    CLI::App own("", "heddle streaming");
    own.set_help_flag();
    add_job_options(own);
    std::map<std::string, bool> takes_value;
    for (const auto* option : own.get_options()) takes_value[option->get_name()] = option->get_expected_min() > 0;
    auto rest = words;
    rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(start));
    auto line = streaming::parse_command_line(rest, takes_value);
    action_ = [this] { return run_job(); };
    if (line.help) return void(action_ = [] { return std::fputs(streaming::usage, stdout) < 0 ? 1 : exit_success; });
    parse(own, line.others);
    if (line.verbose) {
      for (const auto& [name, value] : line.properties) fmt::print("STREAM: {}={}\n", name, value);
      std::fflush(stdout);
    }
    submit_.detach |= line.background;
    job_.program = streaming::job_name;
    job_.inputs = std::move(line.inputs);
    job_.output = std::move(line.output);
    job_.properties = std::move(line.properties);
    job_.script_environment = std::move(line.environment);
    job_.files = std::move(line.files);
    job_.archives = std::move(line.archives);
    job_.notes = std::move(line.notes);
  }

  void add_run() {
    auto& app =
        command(app_, "run", "Run a command in a container, with no stdin, and pass on its output and exit code",
                "heddle run --cpus 2 --memory 4G -- python3 fit.py", [this] {
                  if (run_.command.empty())
                    throw Error(Code::invalid, "give the command after --, as in: heddle run -- hostname");
                  run_.submit = submit_options();
                  return run_command(run_);
                });
    add_parsed(app, "--cpus", run_.millicores, parse_some_cores, "N", "Cores, such as 2 or 0.5 (default: 1)");
    add_parsed(app, "--memory", run_.memory, parse_memory, "SIZE", "Default: those cores' share");
    add_parsed(app, "--gpus", run_.gpus, integer_in(0, 1024), "N", "GPUs, named in $CUDA_VISIBLE_DEVICES");
    app.add_option("--label", run_.label, "Run only on a node with this label")->type_name("NAME");
    add_list(app, "--file", run_.files, "PATH", "Ship a file or folder, and start where it is");
    add_submit_options(app);
  }

  /// Everything after the options of `run` is the command's own, however it looks.
  void take_run_command(std::vector<std::string>& words) {
    auto at = command_position(words);
    if (at >= words.size() || words[at] != "run") return;
    for (++at; at < words.size() && words[at].starts_with('-') && words[at] != "--"; ++at) {
      const auto* option = app_.get_subcommand("run")->get_option_no_throw(words[at]);
      if (option != nullptr && option->get_expected_min() > 0) ++at;
    }
    if (at >= words.size()) return;
    run_.command.assign(words.begin() + static_cast<std::ptrdiff_t>(at) + (words[at] == "--" ? 1 : 0), words.end());
    words.resize(at);
  }

  CLI::App& query(CLI::App& parent, const std::string& name, const std::string& help, const std::string& example,
                  int (*action)(const QueryCommand&)) {
    auto& app = command(parent, name, help, example, [this, action] {
      query_.cluster = cluster_;
      return action(query_);
    });
    add_cluster_option(app);
    return app;
  }

  void add_applications() {
    auto& group = command(app_, "app", "List, inspect, wait for and kill applications", "", {});
    auto& list =
        query(group, "list", "List applications, oldest first", "heddle app list --running", list_applications);
    list.add_flag("--running", query_.running, "Only those that have not ended");
    add_parsed(list, "--limit", query_.limit, integer_in(1, 10'000), "N", "Only the newest N");
    auto& status = query(group, "status", "Show one application", "heddle app status last --json", show_application);
    auto& wait = query(group, "wait", "Wait until it ends, and exit with 0 if it succeeded", "heddle app wait last",
                       wait_for_application);
    wait.add_flag("--quiet", query_.quiet, "Print only what went wrong");
    auto& logs = query(group, "logs", "Print what its containers wrote", "heddle app logs last", show_logs);
    auto& kill = query(group, "kill", "Kill it, and wait until it has ended", "heddle app kill last", kill_application);
    for (auto* app : {&list, &status, &wait}) app->add_flag("--json", query_.json, "Print JSON");
    for (auto* app : {&status, &wait, &logs})
      app->add_option("id", query_.id, "An application's id, or last (the default)")->type_name("");
    kill.add_option("id", query_.id, "An application's id, or last")->required()->type_name("");

    queue_command(group, "why", "Say what it is waiting for, and what would help", "heddle app why last",
                  explain_application)
        .add_option("id", queue_.id, "An application's id, or last (the default)")
        ->type_name("");
    auto& move = queue_command(group, "move", "Change its queue or its priority",
                               "heddle app move last --queue research", move_application);
    move.add_option("id", queue_.id, "An application's id, or last")->required()->type_name("");
    move.add_option("--queue,queue", queue_.queue, "The queue to go to")->type_name("NAME");
    add_parsed(move, "--priority", queue_.priority, integer_in(-max_priority, max_priority), "N", "Higher goes first");
  }

  CLI::App& queue_command(CLI::App& parent, const std::string& name, const std::string& help,
                          const std::string& example, int (*action)(const QueueCommand&)) {
    auto& app = command(parent, name, help, example, [this, action] {
      queue_.cluster = cluster_;
      return action(queue_);
    });
    add_cluster_option(app);
    app.add_flag("--json", queue_.json, "Print JSON");
    return app;
  }

  void add_queues() {
    auto& group = command(app_, "queue", "List, inspect and reload queues", "", {});
    queue_command(group, "list", "Show each queue's guarantee, share, use and demand", "heddle queue list",
                  list_queues);
    queue_command(group, "show", "Show one queue, its settings and its users", "heddle queue show etl", show_queue)
        .add_option("queue", queue_.queue, "Its name")
        ->required()
        ->type_name("");
    queue_command(group, "reload", "Apply new queues to the running cluster", "heddle queue reload queues.yaml",
                  reload_queues)
        .add_option("file", queue_.file, "Default: config.yaml in the cluster's folder")
        ->type_name("");
    auto& top = queue_command(app_, "top", "Watch the queues and applications", "heddle top --interval 2s", show_top);
    add_parsed(top, "--interval", queue_.interval, parse_duration, "TIME", "Between updates (default: 1s)");
    top.add_flag("--once", queue_.once, "Print one screen, as it does when not on a terminal");
  }

  void add_simulate() {
    auto& app =
        command(app_, "simulate", "Replay a workload through the scheduler, and compare queue files",
                "heddle simulate --history --config now.yaml --config proposed.yaml --html report.html", [this] {
                  simulation_.cluster = cluster_;
                  return simulate(simulation_);
                });
    app.add_option("--trace", simulation_.trace, "Replay a SWIM trace (default: synthetic jobs)")->type_name("FILE");
    app.add_flag("--history", simulation_.history, "Replay the cluster's finished applications");
    add_list(app, "--config", simulation_.configs, "FILE", "The queues; give it again to compare");
    add_parsed(app, "--nodes", simulation_.nodes, integer_in(1, 200'000), "N",
               "Default: 100, or the cluster's with --history");
    add_parsed(app, "--cpus", simulation_.millicores, parse_millicores, "N", "For each node (default: 8)");
    add_parsed(app, "--memory", simulation_.memory, parse_memory, "SIZE", "For each node (default: 32G)");
    add_parsed(app, "--jobs", simulation_.jobs, integer_in(1, 10'000'000), "N", "Synthetic jobs (default: 1000)");
    add_parsed(
        app, "--load", simulation_.load_percent,
        [](const std::string& text) { return integer_in(1, 10'000)(text.substr(0, text.find('%'))); }, "PERCENT",
        "How busy they keep the cores (default: 80%)");
    add_parsed(app, "--users", simulation_.users, integer_in(1, 1'000'000), "N", "To deal jobs out to (default: 20)");
    add_parsed(app, "--seed", simulation_.seed, integer_in(0, 2'000'000'000), "N", "Default: 1");
    app.add_flag("--json", simulation_.json, "Print JSON");
    app.add_option("--html", simulation_.html, "Also write a page with charts")->type_name("FILE");
    add_cluster_option(app);
  }

  void add_nodes() {
    auto& group = command(app_, "node", "List nodes", "", {});
    query(group, "list", "List nodes and what is used of each", "heddle node list", list_nodes)
        .add_flag("--json", query_.json, "Print JSON");
  }

  const std::string& cluster_folder() const {
    if (cluster_.empty())
      throw Error(Code::invalid, "name the cluster's folder with --dir DIR, or set HEDDLE_CLUSTER.");
    return cluster_;
  }

  CLI::App& cluster_command(CLI::App& parent, const std::string& name, const std::string& help,
                            const std::string& example, std::function<int()> action) {
    auto& app = command(parent, name, help, example, [this, action = std::move(action)] {
      setup_.directory = daemon_.directory = cluster_folder();
      return action();
    });
    app.add_option("--dir,--cluster", cluster_, "The cluster's folder (default: $HEDDLE_CLUSTER)")->type_name("DIR");
    return app;
  }

  void add_cluster() {
    auto& group = command(app_, "cluster", "Start, inspect and stop a cluster on this host", "", {});
    auto& up = cluster_command(group, "up", "Start the daemons that are down, and return when all are ready",
                               "heddle cluster up --dir ~/cluster --nodes 3", [this] { return cluster_up(setup_); });
    add_parsed(up, "--nodes", setup_.nodes, integer_in(1, 256), "N", "NodeManagers (default: 1, or as before)");
    add_parsed(up, "--cpus", setup_.millicores, parse_some_cores, "N",
               "Cores for each node (default: its share of this host)");
    add_parsed(up, "--memory", setup_.memory, parse_memory, "SIZE", "Memory for each node (default: likewise)");
    up.add_option("--config", setup_.config, "A YAML configuration, which is copied into the folder")
        ->type_name("FILE");
    cluster_command(group, "status", "Show which daemons are up", "heddle cluster status --dir ~/cluster", [this] {
      return cluster_status(setup_);
    }).add_flag("--json", setup_.json, "Print JSON");
    cluster_command(group, "down", "Stop the daemons and their containers", "heddle cluster down --dir ~/cluster",
                    [this] { return cluster_down(setup_); });
  }

  void add_daemons() {
    auto& manager =
        cluster_command(app_, "resourcemanager", "Run a cluster's ResourceManager in the foreground",
                        "heddle resourcemanager --dir ~/cluster", [this] { return run_resourcemanager(daemon_); });
    auto& node = cluster_command(app_, "nodemanager", "Run one of its NodeManagers in the foreground",
                                 "heddle nodemanager --dir ~/cluster --name node-1",
                                 [this] { return run_nodemanager(daemon_); });
    node.add_option("--name", daemon_.name, "Which node")->required()->type_name("NAME");
    for (auto* app : {&manager, &node}) app->add_flag("--background", daemon_.background)->group("");
  }

  std::vector<std::string> typed_;
  CLI::App app_{"Heddle shares machines between jobs, and runs MapReduce on them.", "heddle"};
  std::function<int()> action_;

  std::string cluster_ = environment_variable("HEDDLE_CLUSTER");
  SubmitOptions submit_;
  MapReduceCommand job_;
  std::vector<std::string> definitions_;
  std::optional<int> reducers_;
  std::string codec_;
  RunCommand run_;
  QueryCommand query_;
  QueueCommand queue_;
  SimulateCommand simulation_;
  ClusterCommand setup_;
  DaemonCommand daemon_;
};

}  // namespace

int run_cli(const std::vector<std::string>& arguments) { return Cli(arguments).run(); }

}  // namespace heddle::client
