#include "common/yaml.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "common/text.h"
#include "common/units.h"

namespace heddle {
namespace {

/// YAML forbids tabs in indentation, and the parser's own words for that do not say so.
std::optional<std::size_t> line_indented_by_tab(const std::string& text) {
  const auto lines = split(text, '\n');
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const auto content = trim(lines[i]);
    if (content.empty() || content.starts_with('#')) continue;
    if (lines[i].find('\t') < static_cast<std::size_t>(content.data() - lines[i].data())) return i + 1;
  }
  return std::nullopt;
}

}  // namespace

Yaml::Yaml(const YAML::Node& node, std::string file, std::string key)
    : node_(std::make_shared<YAML::Node>(node)), file_(std::move(file)), key_(std::move(key)) {}

Yaml Yaml::parse(const std::string& text, const std::string& file) {
  constexpr std::int64_t largest = 4 * mib;
  if (std::ssize(text) > largest) throw Error(Code::limit, "{} is larger than {}.", file, format_bytes(largest));
  try {
    auto documents = YAML::LoadAll(text);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() > 1) Yaml(documents[1], file, "").fail("a second document starts here. Remove the '---'.");
    return {documents.empty() ? YAML::Node() : documents[0], file, ""};
  } catch (const YAML::Exception& exception) {
    if (const auto line = line_indented_by_tab(text)) {
      throw Error(Code::invalid, "{}, line {}: indented with a tab. YAML needs spaces.", file, *line);
    }
    throw Error(Code::invalid, "{}, line {}: not valid YAML: {}.", file, exception.mark.line + 1, exception.msg);
  }
}

void Yaml::expect_keys(const std::vector<std::string>& known) const {
  std::set<std::string> seen;
  for (const auto& [key, value] : entries()) seen.insert(to_lower(key));
  for (const auto& entry : *node_) {
    const Yaml key(entry.first, file_, key_);
    const auto name = to_lower(key.text());
    if (std::ranges::find(known, name) == known.end()) {
      const auto hint = suggest(name, known);
      key.fail(fmt::format("unknown key '{}'.{}", key.text(),
                           hint.empty() ? " The keys here are " + join(known, ", ") + "." : hint));
    }
    if (seen.erase(name) == 0) key.fail(fmt::format("'{}' is given twice. Keep one.", name));
  }
}

std::optional<Yaml> Yaml::find(std::string_view key) const {
  for (auto& [name, value] : entries()) {
    if (to_lower(name) == key && !value.node_->IsNull()) return std::move(value);
  }
  return std::nullopt;
}

std::vector<std::pair<std::string, Yaml>> Yaml::entries() const {
  if (node_->IsNull()) return {};
  if (!node_->IsMap()) fail("expected lines of 'key: value', with a space after the colon.");
  std::vector<std::pair<std::string, Yaml>> found;
  for (const auto& entry : *node_) {
    const auto name = Yaml(entry.first, file_, key_).text();
    found.emplace_back(name, Yaml(entry.second, file_, key_.empty() ? name : fmt::format("{}.{}", key_, name)));
  }
  return found;
}

std::vector<Yaml> Yaml::items() const {
  if (!node_->IsSequence()) fail("expected a list, as [a, b] or as lines that start with '- '.");
  std::vector<Yaml> found;
  for (const auto& item : *node_) found.push_back(Yaml(item, file_, key_));
  return found;
}

bool Yaml::is_scalar() const { return node_->IsScalar(); }

std::string Yaml::text() const {
  if (!is_scalar()) fail("expected a single value.");
  return node_->Scalar();
}

void Yaml::fail(std::string_view message) const {
  throw Error(Code::invalid, "{}, line {}: {}{}", file_, std::max(node_->Mark().line, 0) + 1,
              key_.empty() ? "" : key_ + ": ", message);
}

}  // namespace heddle
