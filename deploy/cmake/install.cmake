# `cmake --install` gives the binary, the job library and the masters' SDK. find_package(Heddle) finds the libraries
# there, or in the build folder.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set_target_properties(heddle_runtime PROPERTIES EXPORT_NAME job)
set_target_properties(heddle_sdk PROPERTIES EXPORT_NAME sdk)
get_directory_property(link_options LINK_OPTIONS)
list(FILTER link_options EXCLUDE REGEX "^-fuse-ld")
target_link_options(heddle_runtime INTERFACE ${link_options})
target_link_options(heddle_sdk INTERFACE ${link_options})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Heddle)
install(TARGETS heddle)
install(TARGETS heddle_runtime heddle_sdk heddle_job heddle_thrift heddle_common EXPORT HeddleTargets)
install(DIRECTORY mrruntime/include/heddle appmaster/sdk/include/heddle TYPE INCLUDE)
# What heddle/master.h includes goes beside it, where it cannot be mistaken for a user's header of the same name.
install(FILES common/clock.h common/resources.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/heddle/common)
install(FILES ${PROJECT_BINARY_DIR}/generated/wire/types_types.h ${PROJECT_BINARY_DIR}/generated/wire/master_types.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/heddle/wire)
install(EXPORT HeddleTargets NAMESPACE Heddle:: DESTINATION ${package})
export(EXPORT HeddleTargets NAMESPACE Heddle::)

configure_file(deploy/cmake/HeddleConfig.cmake . COPYONLY)
write_basic_package_version_file(HeddleConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/HeddleConfig.cmake ${PROJECT_BINARY_DIR}/HeddleConfigVersion.cmake
        DESTINATION ${package})
