# Only OpenDevice reaches vfio-user, so a build of the driver alone is spared its JSON library.
if(WICK_EMULATOR)
  find_package(nlohmann_json REQUIRED)
  set(for_vfio_user LINKS nlohmann_json::nlohmann_json)
else()
  set(for_vfio_user WITHOUT os/src/vfio_user.cc os/src/vfio_user_connection.cc)
endif()

# Both are installed within wick::firmware_cmds.
wick_part(common/os ${for_vfio_user}
  LINKS absl::status absl::statusor absl::str_format absl::strings absl::time Threads::Threads)
wick_part(common/net)
