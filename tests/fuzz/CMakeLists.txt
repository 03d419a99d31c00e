# Only Clang can build the fuzzer.
add_executable(fuzzer EXCLUDE_FROM_ALL
  adapter_targets.cc ioctl_target.cc main.cc parser_targets.cc tcp_target.cc vfio_user_targets.cc)
target_link_libraries(fuzzer PRIVATE plain_verbs wick::testing wick_workbench)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
# Its targets call the parsers directly.
target_include_directories(fuzzer PRIVATE
  ${PROJECT_SOURCE_DIR}/tools/workbench/include ${PROJECT_SOURCE_DIR}/tools/workbench/src
  ${PROJECT_SOURCE_DIR}/emu/hosts/src)
# The TCP target fills and checks every byte of its streams, which is slow unoptimised.
set_source_files_properties(tcp_target.cc PROPERTIES
  COMPILE_OPTIONS -O2 SKIP_UNITY_BUILD_INCLUSION ON)
