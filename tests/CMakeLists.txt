find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)

set(WICK_EVIDENCE ${PROJECT_SOURCE_DIR}/../shared/evidence CACHE PATH "Records of real adapters")
set(WICK_PACKAGES ${PROJECT_SOURCE_DIR}/build/packages CACHE PATH
  "Debian's kernel, its headers and rdma-core's tests, as tools/test unpacks them")

# Assertions make large functions, which take long to optimise and gain nothing by it.
add_compile_options(-O0)

add_library(test_support STATIC support/raw.cc support/support.cc)
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/driver/src)
set_source_files_properties(support/support.cc PROPERTIES
  COMPILE_DEFINITIONS WICK_EVIDENCE="${WICK_EVIDENCE}")
target_link_libraries(test_support PUBLIC
  wick::testing GTest::gmock GTest::gtest_main absl::flat_hash_map absl::strings absl::str_format)

function(wick_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES TIMEOUT 600 ENVIRONMENT WICK_DEVICE=emu)
endfunction()

# Debian's own Python, which is the one that has scapy and pyverbs.
function(wick_python_test file)
  cmake_parse_arguments(test "" "LABEL" "" ${ARGN})
  cmake_path(GET file STEM name)
  add_test(NAME ${name} COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${file} -v)
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    WICK=$<TARGET_FILE:wick>
    WICK_BUILD=${PROJECT_BINARY_DIR}
    WICK_DEVICE=emu
    WICK_DUMP_LAYOUTS=$<TARGET_FILE:dump_layouts>
    WICK_EVIDENCE=${WICK_EVIDENCE}
    WICK_KERNEL=${WICK_PACKAGES}
    WICK_PACKAGES=${WICK_PACKAGES}
    WICK_SANITIZE=${WICK_SANITIZE})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1500 LABELS "${test_LABEL}")
endfunction()

add_executable(dump_layouts firmware-cmds/dump_layouts.cc)
target_link_libraries(dump_layouts PRIVATE wick::firmware_cmds nlohmann_json::nlohmann_json)
wick_python_test(firmware-cmds/vendor_layouts_test.py)

# These run on any device, so the guests run this program too.
wick_test(device_tests
  driver/keys_test.cc
  driver/named_targets_test.cc
  driver/objects_test.cc
  driver/traffic_test.cc
)

wick_test(own_port_test driver/own_port_test.cc)  # So does this, given an Ethernet port.

wick_test(property_tests driver/paging_property_test.cc emu/rc_property_test.cc)
target_link_libraries(property_tests PRIVATE rapidcheck)
set_target_properties(property_tests PROPERTIES UNITY_BUILD OFF)

wick_test(unit_tests
  driver/device_faults_test.cc
  driver/ethernet_test.cc
  driver/paging_test.cc
  driver/replay_test.cc
  driver/startup_test.cc
  driver/vfio_setup_test.cc
  emu/command_interface_test.cc
  emu/dc_test.cc
  emu/doorbell_merger_test.cc
  emu/page_faults_test.cc
  emu/queues_test.cc
  emu/recorded_behaviour_test.cc
  emu/recorded_commands_test.cc
  emu/recorded_completions_test.cc
  emu/switches_test.cc
  emu/topology_test.cc
  emu/transport_test.cc
  emu/virtual_host_test.cc
  emu/wire_test.cc
  firmware-cmds/decode_test.cc
  firmware-cmds/populate_test.cc
  workbench/driver_bugs_test.cc
  workbench/faults_test.cc
)

target_link_libraries(unit_tests PRIVATE wick_emu_internals)
target_compile_definitions(unit_tests PRIVATE WICK_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")

wick_python_test(tools/cli_test.py)
wick_python_test(tools/feed_handler_test.py)
wick_python_test(package/package_test.py LABEL package)

# These use only rdma-core's libraries. They run under wick run, and in a guest.
pkg_check_modules(VERBS REQUIRED IMPORTED_TARGET libibverbs libmlx5 librdmacm)
add_library(plain_verbs STATIC shim/verbs.cc)
target_include_directories(plain_verbs PUBLIC .)
target_link_libraries(plain_verbs PUBLIC PkgConfig::VERBS)
add_executable(verbs_tests
  shim/abi_test.cc shim/cm_test.cc shim/devx_test.cc shim/paging_test.cc shim/process_test.cc)
target_link_libraries(verbs_tests PRIVATE plain_verbs wick::firmware_cmds GTest::gtest_main)
add_executable(verbs_peer shim/verbs_peer.cc)
target_link_libraries(verbs_peer PRIVATE plain_verbs)
wick_python_test(shim/verbs_test.py)
# Debian's programs cannot load a sanitized shim.
wick_python_test(shim/fabric_test.py LABEL stock)
wick_python_test(shim/launcher_test.py LABEL stock)
wick_python_test(shim/soak_test.py LABEL stock)
wick_python_test(shim/programs_test.py LABEL stock)
wick_python_test(shim/raw_packet_test.py LABEL stock)
if(NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(MPI REQUIRED IMPORTED_TARGET ompi-c)
  add_executable(mpi_program shim/mpi_program.cc)
  target_compile_definitions(mpi_program PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(mpi_program PRIVATE PkgConfig::MPI)
endif()
wick_python_test(shim/subnet_test.py LABEL stock)
wick_python_test(shim/ucx_test.py LABEL stock)

add_executable(classic_bugs workbench/classic_bugs.cc)
target_link_libraries(classic_bugs PRIVATE plain_verbs)
add_executable(mixed_traffic workbench/mixed_traffic.cc)
target_link_libraries(mixed_traffic PRIVATE test_support)
target_compile_options(mixed_traffic PRIVATE -O1)
add_test(NAME mixed_traffic COMMAND mixed_traffic 300)
wick_python_test(workbench/decode_test.py)
wick_python_test(workbench/replay_test.py)
wick_python_test(workbench/devices_test.py)
wick_python_test(workbench/checker_test.py LABEL stock)
wick_python_test(workbench/lockstep_test.py LABEL guest)

# Only Clang can build it.
add_executable(fuzzer EXCLUDE_FROM_ALL
  fuzz/adapter_targets.cc fuzz/ioctl_target.cc fuzz/main.cc fuzz/parser_targets.cc)
target_link_libraries(fuzzer PRIVATE plain_verbs wick::testing wick_workbench)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

# Needs a guest's Soft-RoCE, so only vfio_test.py runs it.
add_executable(soft_roce_test interop/soft_roce_test.cc)
target_link_libraries(soft_roce_test PRIVATE test_support PkgConfig::WICK_RDMA)
wick_python_test(interop/ethernet_test.py LABEL guest)
wick_python_test(interop/linux_drivers_test.py LABEL guest)
wick_python_test(interop/vfio_test.py LABEL guest)
wick_python_test(interop/vm_launcher_test.py LABEL guest)
wick_python_test(shim/guests_test.py LABEL guest)
wick_python_test(shim/subnet_guests_test.py LABEL guest)
