#include "heddle/job.h"

#include <algorithm>

#include "common/error.h"
#include "common/files.h"
#include "common/text.h"

namespace heddle {

const Paths& Job::inputs() {
  if (request_.inputs.empty()) throw BadInput("this job needs --input PATH.");
  reads_inputs_ = true;
  return request_.inputs;
}

const Settings& Job::options(const std::vector<std::string>& required, const std::vector<std::string>& optional) {
  option_names_.insert(option_names_.end(), required.begin(), required.end());
  option_names_.insert(option_names_.end(), optional.begin(), optional.end());
  for (const auto& name : required) {
    if (request_.options.has(name)) continue;
    check_options();  // A mistyped name explains a missing one.
    throw BadInput(fmt::format("this job needs --{}.", name));
  }
  return request_.options;
}

std::string Job::ship(const std::string& path) { return base_name(absolute_path(shipped_.emplace_back(path))); }

int Job::add_stage() {
  stages_.emplace_back();
  return static_cast<int>(stages_.size()) - 1;
}

void Job::claim_output_name(const std::string& name) {
  if (!is_plain_name(name) || name.starts_with('_') || name.starts_with('.')) {
    throw BadInput(fmt::format("'{}' cannot name output files. It must not start with '_' or '.', or hold '/'.", name));
  }
  if (!output_names_.insert(name).second) {
    throw BadInput(fmt::format("two outputs are called '{}'. Give write() another name for one.", name));
  }
}

int Job::open_loop() {
  if (std::exchange(in_loop_, true)) throw BadInput("a loop cannot hold another loop.");
  return static_cast<int>(stages_.size());
}

void Job::close_loop(int first, int last, const Until& until) {
  in_loop_ = false;
  if (last < first || last != std::ssize(stages_) - 1) throw BadInput("a loop's body must return its last stage.");
  if (until.max_rounds < 1) throw BadInput("a loop needs max_rounds of at least 1.");
  for (int index = first; index <= last; ++index) {
    for (auto& input : stage(index).inputs) {
      if (input.feedback >= 0) input.feedback = last;
    }
  }
  stage(last).loop = {first, until.max_rounds, until.counter_group, until.counter_name};
}

void Job::check_options() const {
  for (const auto& [name, value] : request_.options.all()) {
    if (std::ranges::count(option_names_, name) > 0) continue;
    std::vector<std::string> known = {"--input", "--output", "--reducers", "--memory", "--overwrite", "--compress"};
    for (const auto& option : option_names_) known.push_back("--" + option);
    const auto hint = suggest("--" + name, known);
    throw BadInput(fmt::format("unknown option --{}.{}", name, hint.empty() ? " See `heddle mr --help`." : hint));
  }
}

void Job::check() const {
  check_options();
  if (stages_.empty()) throw BadInput("the job defines no stage. Start one with job.read(…).map(…).");
  if (!request_.inputs.empty() && !reads_inputs_) throw BadInput("this job takes no --input.");
  // Stages pass their records on through a folder beside the output.
  const bool needs_output = !output_names_.empty() || stages_.size() > 1 || stages_.front().loop;
  if (needs_output && !has_output()) throw BadInput("this job needs --output FOLDER.");
}

}  // namespace heddle
