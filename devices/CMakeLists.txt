# Two libraries, so that a program which only opens devices links nothing meant for tests.
set(for_tests src/port_attendant.cc src/testing_endpoint.cc src/testing_fabric.cc
  src/testing_peer.cc)
wick_part(devices WITHOUT ${for_tests})

wick_library(devices PARTS devices)
target_link_libraries(wick_devices PUBLIC wick::driver PRIVATE wick::emu absl::str_format)

wick_library(testing SOURCES ${for_tests})
target_link_libraries(wick_testing PUBLIC wick::devices wick::emu PRIVATE absl::str_format)
