# Both are installed within wick::firmware_cmds.
wick_part(common/os
  LINKS absl::status absl::statusor absl::str_format absl::strings absl::time Threads::Threads)
wick_part(common/net)
