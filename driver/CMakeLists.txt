if(NOT WICK_EMULATOR)
  file(GLOB vfio_user_client RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} channel/src/vfio-user/*.cc)
endif()
wick_part(driver/channel WITHOUT ${vfio_user_client} LINKS PkgConfig::WICK_RDMA)
wick_part(driver/hw LINKS absl::flat_hash_map)
wick_part(driver/objects)
wick_part(driver/ethernet)
wick_part(driver/card)
wick_part(driver/striping)
wick_part(driver/offloads)
wick_part(driver/reduction)
wick_part(driver/open)
wick_part(driver/tcp-core)
wick_part(driver/tcp)

wick_library(driver PARTS driver/channel driver/hw driver/objects driver/ethernet driver/open
  driver/card driver/offloads driver/reduction driver/striping driver/tcp-core driver/tcp)
target_link_libraries(wick_driver
  PUBLIC wick::firmware_cmds
  PRIVATE absl::flat_hash_map absl::str_format absl::strings PkgConfig::WICK_RDMA Threads::Threads)

# Apart, so that the shim links no rdma-core: the system's would clash with a program's own copy.
set_source_files_properties(
  channel/src/devx/devx_channel.cc channel/src/devx/kernel_port.cc
  channel/src/devx/kernel_steering.cc open/src/open_devx.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
