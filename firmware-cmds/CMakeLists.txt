wick_library(firmware_cmds src/arp.cc src/codes.cc src/command_names.cc src/decode.cc src/gid.cc src/private_fd.cc
  src/tap_device.cc)
target_link_libraries(wick_firmware_cmds
  PUBLIC absl::status absl::statusor absl::time
  PRIVATE absl::str_format absl::strings)
