find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

wick_part(tools/options LINKS nlohmann_json::nlohmann_json)
wick_part(tools/workbench LINKS absl::cleanup)
wick_part(tools/run)
wick_part(tools/sim)
wick_part(tools/vm)
wick_part(tools/wick LINKS CLI11::CLI11)

# The guest's scripts are compiled in, so that an installed wick needs no other file.
file(READ vm/src/boot.sh BOOT_SCRIPT)
file(READ vm/src/run.sh RUN_SCRIPT)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS vm/src/boot.sh vm/src/run.sh)
configure_file(vm/src/guest_scripts.h.in vm/guest_scripts.h @ONLY)
target_include_directories(wick_part_tools_vm PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/vm)

set_source_files_properties(wick/src/arguments.cc PROPERTIES
  COMPILE_DEFINITIONS WICK_VERSION="${PROJECT_VERSION}"
  COMPILE_OPTIONS -O0)  # The parser's headers take several times as long to optimise.

# Decoding, comparing, replaying and the self-test. The fuzzers use it too.
add_library(wick_workbench STATIC)
wick_add_parts(wick_workbench tools/options tools/workbench)
target_link_libraries(wick_workbench PUBLIC wick::devices wick::emu)

add_executable(wick)
add_executable(wick::wick ALIAS wick)
wick_add_parts(wick verbs-shim/view tools/run tools/sim tools/vm tools/wick)
target_link_libraries(wick PRIVATE wick_workbench)
# A library in LD_PRELOAD can then register a device for --device.
target_link_options(wick PRIVATE LINKER:--export-dynamic-symbol=_ZN4wick14RegisterDevice*)
# It finds the shim's libraries from its own place, also in a project that embeds Wick.
set_target_properties(wick PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(wick wick-preload wick-kernel)
install(TARGETS wick EXPORT wick-targets)
