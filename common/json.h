// Boost.JSON, for reports and for --json.
#pragma once

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <string_view>

namespace heddle {

namespace json = boost::json;

/// Users' bytes as a JSON string. JSON must be UTF-8, so each byte that is not becomes U+FFFD.
json::string json_text(std::string_view bytes);

}  // namespace heddle
