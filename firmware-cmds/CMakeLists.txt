wick_part(firmware-cmds)
wick_library(firmware_cmds PARTS common/os common/net firmware-cmds)
target_link_libraries(wick_firmware_cmds
  PUBLIC absl::status absl::statusor absl::time
  PRIVATE absl::str_format absl::strings)
