#include "common/json.h"

#include <boost/locale/utf.hpp>

namespace heddle {

json::string json_text(std::string_view bytes) {
  namespace utf = boost::locale::utf;
  json::string text;
  for (const char *next = bytes.data(), *end = next + bytes.size(); next != end;) {
    const char* start = next;
    const auto point = utf::utf_traits<char>::decode(next, end);
    if (point == utf::illegal || point == utf::incomplete) {
      text += "\xEF\xBF\xBD";
      next = start + 1;
    } else {
      text.append(start, next);
    }
  }
  return text;
}

}  // namespace heddle
