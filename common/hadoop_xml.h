#pragma once

#include <string>
#include <utility>
#include <vector>

namespace heddle {

/// The names and values in one of Hadoop's configuration files, in its order. Throws Code::invalid with the line.
std::vector<std::pair<std::string, std::string>> read_hadoop_xml(const std::string& path);

}  // namespace heddle
