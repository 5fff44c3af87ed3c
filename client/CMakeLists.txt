heddle_part(heddle_client EXCLUDE "main\\.cpp$"
            USES heddle_resourcemanager heddle_nodemanager heddle_masters heddle_builtin_jobs)
add_executable(heddle main.cpp)
target_link_libraries(heddle PRIVATE heddle_client)
# Parsing a command line takes no time, and CLI11 is slow to optimise.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
