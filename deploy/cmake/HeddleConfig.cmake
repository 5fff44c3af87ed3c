# find_package(Heddle) gives the target Heddle::job, which a MapReduce job program links.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/HeddleTargets.cmake)
