# `cmake --install` gives the binary and the job library. find_package(Heddle) finds the library there, or in the
# build folder.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set_target_properties(heddle_runtime PROPERTIES EXPORT_NAME job)
get_directory_property(link_options LINK_OPTIONS)
list(FILTER link_options EXCLUDE REGEX "^-fuse-ld")
target_link_options(heddle_runtime INTERFACE ${link_options})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Heddle)
install(TARGETS heddle)
install(TARGETS heddle_runtime heddle_job heddle_thrift heddle_common EXPORT HeddleTargets)
install(DIRECTORY mrruntime/include/heddle TYPE INCLUDE)
install(EXPORT HeddleTargets NAMESPACE Heddle:: DESTINATION ${package})
export(EXPORT HeddleTargets NAMESPACE Heddle::)

configure_file(deploy/cmake/HeddleConfig.cmake . COPYONLY)
write_basic_package_version_file(HeddleConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/HeddleConfig.cmake ${PROJECT_BINARY_DIR}/HeddleConfigVersion.cmake
        DESTINATION ${package})
