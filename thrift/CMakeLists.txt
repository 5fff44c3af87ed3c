heddle_part(heddle_thrift USES heddle_common ${LIB_thrift})

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated}/wire)
target_include_directories(heddle_thrift SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)

# Only the structs are compiled. Each protocol's methods become constants, so they cannot drift from the IDL.
file(GLOB idl_files CONFIGURE_DEPENDS *.thrift)
foreach(idl IN LISTS idl_files)
  cmake_path(GET idl STEM name)
  set(types ${generated}/wire/${name}_types)
  add_custom_command(
    OUTPUT ${types}.cpp ${types}.h ${generated}/wire/${name}.h
    COMMAND ${THRIFT_COMPILER} --gen cpp:no_default_operators,no_ostream_operators,no_skeleton,moveable_types
            -out ${generated}/wire ${idl}
    COMMAND ${CMAKE_COMMAND} -DIDL=${idl} -DOUTPUT=${generated}/wire/${name}.h
            -P ${PROJECT_SOURCE_DIR}/deploy/cmake/thrift_methods.cmake
    DEPENDS ${idl} ${PROJECT_SOURCE_DIR}/deploy/cmake/thrift_methods.cmake
    VERBATIM)
  target_sources(heddle_thrift PRIVATE ${types}.cpp)
  set_source_files_properties(${types}.cpp PROPERTIES COMPILE_OPTIONS "-w;$<$<CONFIG:Release>:-O1>")
endforeach()
