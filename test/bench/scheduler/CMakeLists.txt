# Built only on request: cmake --build build --target heddle_scheduler_rate heddle_resourcemanager_rate
foreach(name scheduler_rate resourcemanager_rate)
  add_executable(heddle_${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(heddle_${name} PRIVATE heddle_resourcemanager)
endforeach()
