#include "common/hadoop_xml.h"

#include <algorithm>
#include <boost/property_tree/xml_parser.hpp>
#include <sstream>

#include "common/error.h"
#include "common/files.h"
#include "common/text.h"

namespace heddle {

std::vector<std::pair<std::string, std::string>> read_hadoop_xml(const std::string& path) {
  namespace tree = boost::property_tree;
  const auto text = read_file(path);
  // The parser recurses once for each level, and every level opens with one of these.
  constexpr std::int64_t max_depth = 1000;
  std::int64_t depth = 0;
  for (std::size_t i = 0; i + 1 < text.size() && depth <= max_depth; ++i) {
    const auto two = std::string_view(text).substr(i, 2);
    depth = two == "</" || two == "/>" ? std::max<std::int64_t>(depth - 1, 0)
                                       : depth + (two[0] == '<' && two[1] != '!' ? 1 : 0);
  }
  if (depth > max_depth) throw Error(Code::limit, "{} nests more than {} levels deep.", path, max_depth);

  tree::ptree document;
  try {
    std::istringstream stream(text);
    tree::read_xml(stream, document, tree::xml_parser::no_comments);
  } catch (const tree::xml_parser_error& error) {
    throw Error(Code::invalid, "{}, line {}: not valid XML in UTF-8: {}.", path, error.line(), error.message());
  }
  const auto configuration = document.get_child_optional("configuration");
  if (!configuration) throw Error(Code::invalid, "{} has no <configuration> element.", path);
  std::vector<std::pair<std::string, std::string>> properties;
  for (const auto& [tag, property] : *configuration) {
    if (tag == "<xmlattr>") continue;
    const auto& fields = property.get_child("<xmlattr>", property);
    const auto field = [&, &property = property](const char* name) { return property.get(name, fields.get(name, "")); };
    const auto name = field("name");
    if (tag != "property" || trim(name).empty()) {
      throw Error(Code::invalid, "{} has a <{}> that is not a <property> with a <name> and a <value>.", path, tag);
    }
    properties.emplace_back(trim(name), field("value"));
  }
  return properties;
}

}  // namespace heddle
