pkg_check_modules(WICK_RDMACM REQUIRED librdmacm)  # For its header alone.
pkg_check_modules(WICK_MNL REQUIRED IMPORTED_TARGET libmnl)

# What the launcher shares with the two libraries.
add_library(wick_shim_contract INTERFACE)
target_include_directories(wick_shim_contract INTERFACE src)

# An adapter as Linux describes it, for the launcher and the stand-in kernel alike.
add_library(wick_shim_view STATIC src/view/adapter_view.cc src/view/live_files.cc)
target_link_libraries(wick_shim_view
  PUBLIC wick_shim_contract wick::driver wick_emu_internals absl::str_format absl::strings)

# The launcher finds both in ../lib/wick from itself, here as when installed.
function(wick_shim_library name exports)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/wick
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  target_link_libraries(${name} PRIVATE wick_shim_contract)
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${exports}
    LINKER:--as-needed $<$<NOT:$<BOOL:${WICK_FUZZ}>>:LINKER:--no-undefined>)
  install(TARGETS ${name} DESTINATION lib/wick)
endfunction()

wick_shim_library(wick-preload src/preload/exports.map
  src/preload/descriptors.cc
  src/preload/go_programs.cc
  src/preload/interfaces.cc
  src/preload/listings.cc
  src/preload/netlink.cc
  src/preload/network.cc
  src/preload/own_descriptors.cc
  src/preload/paths.cc
  src/preload/run.cc
  src/preload/signals.cc
  src/preload/tree_paths.cc
)
# It runs in programs of any kind, before their sanitizer has started, and needs only libc.
target_compile_options(wick-preload PRIVATE
  -fno-sanitize=all -fno-exceptions -fno-rtti -fno-delete-null-pointer-checks -U_FORTIFY_SOURCE)
target_link_options(wick-preload PRIVATE -fno-sanitize=all)

wick_shim_library(wick-kernel src/kernel/exports.map
  src/cm/addresses.cc
  src/cm/administrator.cc
  src/cm/cm_file.cc
  src/cm/connection.cc
  src/cm/id.cc
  src/cm/management_qp.cc
  src/cm/manager.cc
  src/cm/summary.cc
  src/kernel/backend.cc
  src/kernel/entry.cc
  src/kernel/errors.cc
  src/kernel/file.cc
  src/kernel/hca.cc
  src/kernel/helper_thread.cc
  src/kernel/kernel.cc
  src/kernel/live_files.cc
  src/kernel/port.cc
  src/kernel/user_memory.cc
  src/mad/agents.cc
  src/mad/files.cc
  src/netdev/changes.cc
  src/netdev/ethtool.cc
  src/netdev/ioctls.cc
  src/netlink/generic.cc
  src/netlink/message.cc
  src/netlink/rdma.cc
  src/netlink/resources.cc
  src/netlink/route.cc
  src/netlink/sockets.cc
  src/uverbs/address_verbs.cc
  src/uverbs/clock_pages.cc
  src/uverbs/context.cc
  src/uverbs/cq_verbs.cc
  src/uverbs/dc_target.cc
  src/uverbs/device_memory_verbs.cc
  src/uverbs/device_verbs.cc
  src/uverbs/devx_objects.cc
  src/uverbs/devx_rules.cc
  src/uverbs/devx_verbs.cc
  src/uverbs/doorbells.cc
  src/uverbs/flow_verbs.cc
  src/uverbs/hooks.cc
  src/uverbs/memory_verbs.cc
  src/uverbs/qp_state_verbs.cc
  src/uverbs/qp_verbs.cc
  src/uverbs/raw_packet.cc
  src/uverbs/request.cc
  src/uverbs/srq_verbs.cc
  src/uverbs/wq_verbs.cc
  src/uverbs/xrc.cc
)
target_include_directories(wick-kernel PRIVATE ${PROJECT_SOURCE_DIR}/driver/src)
target_link_libraries(wick-kernel PRIVATE
  wick_shim_view PkgConfig::WICK_MNL absl::cleanup absl::flat_hash_map absl::str_format absl::strings
  Threads::Threads)
