pkg_check_modules(WICK_RDMACM REQUIRED librdmacm)  # For its header alone.
pkg_check_modules(WICK_MNL REQUIRED IMPORTED_TARGET libmnl)

# Each library exports only what its map names.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

wick_part(verbs-shim/contract)
wick_part(verbs-shim/preload)
wick_part(verbs-shim/view)
wick_part(verbs-shim/core LINKS absl::cleanup)
wick_part(verbs-shim/netdev)
wick_part(verbs-shim/netlink LINKS PkgConfig::WICK_MNL)
wick_part(verbs-shim/mad)
wick_part(verbs-shim/cm)
wick_part(verbs-shim/uverbs)
wick_part(verbs-shim/entry)

# wick_shim_library(NAME EXPORT_MAP PART...)
# The launcher finds both in ../lib/wick from itself, here as when installed.
function(wick_shim_library name exports)
  add_library(${name} MODULE)
  list(TRANSFORM ARGN PREPEND verbs-shim/)
  wick_add_parts(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/wick)
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${exports}
    LINKER:--as-needed $<$<NOT:$<BOOL:${WICK_FUZZ}>>:LINKER:--no-undefined>)
  install(TARGETS ${name} DESTINATION lib/wick)
endfunction()

wick_shim_library(wick-preload preload/src/exports.map preload)
# It runs in programs of any kind, before their sanitizer has started, and needs only libc.
target_compile_options(wick_part_verbs_shim_preload PRIVATE
  -fno-sanitize=all -fno-exceptions -fno-rtti -fno-delete-null-pointer-checks -U_FORTIFY_SOURCE)
target_link_options(wick-preload PRIVATE -fno-sanitize=all)

wick_shim_library(wick-kernel entry/src/exports.map view core netdev netlink mad cm uverbs entry)
target_link_libraries(wick-kernel PRIVATE wick::driver wick::emu PkgConfig::WICK_MNL)
