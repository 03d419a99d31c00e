find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(vm)

# What reads and replays traces and pastes. The fuzzers use it too.
add_library(wick_workbench STATIC
  workbench/comparison.cc
  workbench/error_lines.cc
  workbench/fields.cc
  workbench/paste.cc
  workbench/renumbering.cc
  workbench/replay.cc
  workbench/replayed_function.cc
)
target_include_directories(wick_workbench PUBLIC . ${PROJECT_SOURCE_DIR}/driver/src)
target_link_libraries(wick_workbench
  PUBLIC wick::driver absl::flat_hash_map absl::str_format absl::strings)

add_executable(wick
  adapters.cc
  argument_checks.cc
  arguments.cc
  fabric/shared_fabric.cc
  fabric/status.cc
  info.cc
  main.cc
  play.cc
  run/description.cc
  run/isolation.cc
  run/pci_files.cc
  run/run.cc
  run/sysfs_tree.cc
  selftest/paging.cc
  selftest/payload.cc
  selftest/rendezvous.cc
  selftest/selftest.cc
  selftest/side.cc
  selftest/timings.cc
  selftest/traffic.cc
  trace_settings.cc
  workbench/compare.cc
  workbench/decode.cc
  workbench/examination.cc
  workbench/packets.cc
  workbench/poke.cc
)
add_executable(wick::wick ALIAS wick)
target_include_directories(wick PRIVATE .)
set_source_files_properties(arguments.cc PROPERTIES
  COMPILE_DEFINITIONS WICK_VERSION="${PROJECT_VERSION}"
  COMPILE_OPTIONS -O0)  # The parser's headers take several times as long to optimise.
target_link_libraries(wick PRIVATE
  wick::devices wick_shim_view wick_vm wick_workbench
  absl::cleanup absl::str_format absl::strings CLI11::CLI11 nlohmann_json::nlohmann_json
  PkgConfig::WICK_WIRE)
# It finds the shim's libraries from its own place, also in a project that embeds Wick.
set_target_properties(wick PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(wick wick-preload wick-kernel)
install(TARGETS wick EXPORT wick-targets)
