# Only Clang can build it.
add_executable(fuzzer EXCLUDE_FROM_ALL
  adapter_targets.cc ioctl_target.cc main.cc parser_targets.cc tcp_target.cc)
target_link_libraries(fuzzer PRIVATE plain_verbs wick::testing wick_workbench)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
# Its targets call the parsers directly.
target_include_directories(fuzzer PRIVATE
  ${PROJECT_SOURCE_DIR}/tools/workbench/include ${PROJECT_SOURCE_DIR}/tools/workbench/src)
