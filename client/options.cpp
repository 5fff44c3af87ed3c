#include "client/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "client/exit_codes.h"
#include "common/text.h"

namespace heddle::client {
namespace {

/// Names the first word that fits nothing, and what it most resembles.
[[noreturn]] void refuse(const CLI::App& root, const std::string& complaint) {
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

CLI::Option* shown_if(CLI::Option* option, const std::string& help) {
  return help.empty() ? option->group("") : option;
}

}  // namespace

struct Options::Tree {
  CLI::App root;
  Words words;
  Action chosen;
  std::map<std::string, std::function<void(Words&)>> interceptors;
  std::vector<std::shared_ptr<void>> states;
};

Options::Options(const std::string& name, const std::string& help, const std::string& version, Words words)
    : owned_(std::make_shared<Tree>()), tree_(owned_.get()), app_(&tree_->root) {
  tree_->words = std::move(words);
  app_->name(name)->description(help)->set_version_flag("--version", version);
  app_->get_formatter()->column_width(28);
}

Options::Options(Tree* tree, CLI::App* app)
    : tree_(tree), app_(app), is_typed_(std::ranges::find(tree->words, app->get_name()) != tree->words.end()) {}

Options Options::command(const std::string& name, const std::string& help, const std::string& example, Action action) {
  const auto known = app_->get_subcommands([&](const CLI::App* app) { return app->get_name() == name; });
  if (!known.empty()) return {tree_, known.front()};
  auto* app = app_->add_subcommand(name, help);
  app->footer(example.empty() ? "" : "Example:\n  " + example);
  if (action) app->callback([tree = tree_, action = std::move(action)] { tree->chosen = action; });
  return {tree_, app};
}

Options& Options::footer(const std::string& text) {
  app_->footer(text);
  return *this;
}

Options& Options::flag(const std::string& name, bool& target, const std::string& help) {
  if (is_typed_) shown_if(app_->add_flag(name, target, help), help);
  return *this;
}

Options& Options::text(const std::string& name, std::string& target, const std::string& kind, const std::string& help) {
  return each(name, [&target](const std::string& text) { target = text; }, kind, help);
}

Options& Options::list(const std::string& name, Words& target, const std::string& kind, const std::string& help) {
  // One word at a time, and as it is: CLI11 would take "[a,b]" for a list.
  each(name, [&target](const std::string& text) { target.push_back(text); }, kind, help);
  if (is_typed_) app_->get_options().back()->trigger_on_parse();
  return *this;
}

Options& Options::word(const std::string& name, std::string& target, const std::string& help, bool required) {
  text(name, target, "", help);
  if (is_typed_) app_->get_options().back()->required(required);
  return *this;
}

Options& Options::each(const std::string& name, std::function<void(const std::string&)> read, const std::string& kind,
                       const std::string& help) {
  if (!is_typed_) return *this;
  const auto named = [name, read = std::move(read)](const std::string& text) {
    try {
      read(text);
    } catch (const Error& error) {
      throw error.within(name);
    }
  };
  shown_if(app_->add_option_function<std::string>(name, named, help), help)->type_name(kind);
  return *this;
}

Options& Options::intercept(std::function<void(Words&)> take) {
  tree_->interceptors[app_->get_name()] = std::move(take);
  return *this;
}

std::map<std::string, bool> Options::spellings() const {
  std::map<std::string, bool> takes_value;
  for (const auto* option : std::as_const(*app_).get_options()) {
    for (const auto& name : option->get_lnames()) takes_value["--" + name] = option->get_expected_min() > 0;
    for (const auto& name : option->get_snames()) takes_value["-" + name] = option->get_expected_min() > 0;
  }
  return takes_value;
}

void Options::hold(std::shared_ptr<void> state) { tree_->states.push_back(std::move(state)); }

int Options::run() {
  auto words = tree_->words;
  auto own = spellings();
  std::size_t at = 0;
  while (at < words.size() && words[at].starts_with('-')) at += own[words[at]] ? 2 : 1;
  if (at < words.size() && tree_->interceptors.contains(words[at])) {
    Words rest(words.begin() + static_cast<std::ptrdiff_t>(at) + 1, words.end());
    tree_->interceptors.at(words[at])(rest);
    words.resize(at + 1);
    words.insert(words.end(), rest.begin(), rest.end());
  }
  std::ranges::reverse(words);
  try {
    app_->parse(words);
  } catch (const CLI::Success& done) {
    app_->exit(done);
    return exit_success;
  } catch (const CLI::ParseError& error) {
    refuse(*app_, error.what());
  }
  if (!tree_->chosen) refuse(*app_, "");
  return tree_->chosen();
}

std::int64_t parse_some_cores(const std::string& text) {
  const auto millicores = parse_millicores(text);
  if (millicores == 0) throw Error(Code::invalid, "'{}' is no cores at all. Give at least 0.001.", text);
  return millicores;
}

}  // namespace heddle::client
