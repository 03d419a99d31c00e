wick_library(devices src/devices.cc)
target_link_libraries(wick_devices PUBLIC wick::driver PRIVATE wick::emu absl::str_format)

wick_library(testing src/testing_endpoint.cc src/testing_fabric.cc)
target_link_libraries(wick_testing PUBLIC wick::devices wick::emu PRIVATE absl::str_format)
