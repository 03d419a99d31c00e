# The guest's scripts are compiled in, so that an installed wick needs no other file.
file(READ boot.sh BOOT_SCRIPT)
file(READ run.sh RUN_SCRIPT)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS boot.sh run.sh)
configure_file(guest_scripts.h.in guest_scripts.h @ONLY)

add_library(wick_vm STATIC
  ../watching.cc
  files.cc
  guest_adapter.cc
  initramfs.cc
  kernel.cc
  kernel_cache.cc
  process.cc
  programs.cc
  qemu_command.cc
  qemu_release.cc
  session.cc
  signals.cc
  vm.cc
)
target_include_directories(wick_vm PUBLIC .. PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(wick_vm
  PUBLIC wick::emu
  PRIVATE absl::str_format absl::strings Threads::Threads)
