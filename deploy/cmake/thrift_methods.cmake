# Writes the header OUTPUT for the Thrift file IDL: its structs, and one rpc::Method constant for each method, in a
# namespace named after its service (ClientProtocol becomes client_protocol).

cmake_path(GET IDL STEM name)
set(header "#pragma once\n#include \"${name}_types.h\"\n#include \"thrift/method.h\"\n")
file(STRINGS ${IDL} lines REGEX "^service |^  [A-Za-z.]+ [a-z_]+\\(")
foreach(line IN LISTS lines)
  string(REGEX REPLACE "[a-z]+\\.([A-Z])" "\\1" line "${line}")
  if(line MATCHES "^service ([A-Za-z]+)")
    string(REGEX REPLACE "([a-z])([A-Z])" "\\1_\\2" service ${CMAKE_MATCH_1})
    string(TOLOWER ${service} service)
  elseif(line MATCHES "^  ([A-Za-z]+) ([a-z_]+)\\(1: ([A-Za-z]+) request\\) throws \\(1: Error error\\)$")
    string(APPEND header "namespace heddle::wire::${service} { inline constexpr "
           "rpc::Method<${CMAKE_MATCH_3}, ${CMAKE_MATCH_1}> ${CMAKE_MATCH_2}{\"${CMAKE_MATCH_2}\"}; }\n")
  else()
    message(FATAL_ERROR "${IDL}: not `Response name(1: Request request) throws (1: Error error)`: ${line}")
  endif()
endforeach()
file(WRITE ${OUTPUT} "${header}")
