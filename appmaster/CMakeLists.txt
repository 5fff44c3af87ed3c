heddle_part(heddle_sdk FOLDERS sdk USES heddle_thrift)
target_include_directories(heddle_sdk PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/sdk/include>
                                             $<INSTALL_INTERFACE:include>)
target_compile_features(heddle_sdk PUBLIC cxx_std_20)

heddle_part(heddle_masters FOLDERS shell mapreduce services USES heddle_sdk heddle_job ${LIB_zstd})
