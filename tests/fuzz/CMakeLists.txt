# Only Clang can build it.
add_executable(fuzzer EXCLUDE_FROM_ALL adapter_targets.cc ioctl_target.cc main.cc parser_targets.cc)
target_link_libraries(fuzzer PRIVATE plain_verbs wick::testing wick_workbench)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
