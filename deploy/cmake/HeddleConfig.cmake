# find_package(Heddle) gives Heddle::job, which a MapReduce job program links, and Heddle::sdk, for an ApplicationMaster.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/HeddleTargets.cmake)
