wick_library(firmware_cmds
  src/arp.cc
  src/causes.cc
  src/codes.cc
  src/command_names.cc
  src/decode.cc
  src/gid.cc
  src/private_fd.cc
  src/settings_text.cc
  src/tap_device.cc
  src/trace/queues.cc
  src/trace/reader.cc
  src/trace/recorder.cc
  src/trace/writer.cc
  src/work_names.cc
)
target_link_libraries(wick_firmware_cmds
  PUBLIC absl::status absl::statusor absl::time
  PRIVATE absl::str_format absl::strings)
