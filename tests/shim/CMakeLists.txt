wick_unit_tests(connection_test.cc ${PROJECT_SOURCE_DIR}/verbs-shim/cm/src/connection.cc)
if(TARGET unit_tests)
  target_include_directories(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/verbs-shim/cm/include)
endif()

# These use only rdma-core's libraries. They run under wick run, and in a guest.
add_library(plain_verbs STATIC mischief.cc verbs.cc)
target_include_directories(plain_verbs PUBLIC ..)
target_link_libraries(plain_verbs PUBLIC PkgConfig::VERBS)
wick_program(verbs_tests abi_test.cc cm_test.cc devx_test.cc paging_test.cc process_test.cc
  LINKS plain_verbs wick::firmware_cmds GTest::gtest_main)
wick_program(verbs_peer streams.cc verbs_peer.cc LINKS plain_verbs)
wick_program(link_peer link_peer.cc LINKS plain_verbs)
wick_program(failure_witness failure_witness.cc LINKS plain_verbs)
wick_python_test(verbs_test.py NEEDS verbs_tests)
wick_python_test(own_api_test.py NEEDS device_tests)

if(NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(MPI QUIET IMPORTED_TARGET ompi-c)
  wick_program(mpi_program mpi_program.cc LINKS PkgConfig::MPI)
  set_source_files_properties(mpi_program.cc PROPERTIES COMPILE_DEFINITIONS OMPI_SKIP_MPICXX)
endif()

# These run Debian's programs, which cannot load a sanitized shim.
wick_python_test(discovery_test.py LABEL stock
  NEEDS devlink ib_send_bw lspci lstopo-no-graphics python:pyverbs rdma rping)
wick_python_test(ethernet_topology_test.py LABEL stock judge
  NEEDS ib_write_bw ip mckey raw_ethernet_bw)
wick_python_test(interface_test.py LABEL stock NEEDS ethtool ibv_devinfo ip rping unshare)
wick_python_test(isolation_test.py LABEL stock NEEDS busybox prometheus-node-exporter unshare)
wick_python_test(fabric_test.py LABEL stock NEEDS ibv_devinfo rping tshark)
wick_python_test(large_fabric_test.py LABEL stock NEEDS ib_send_lat ibv_devinfo ip rping)
wick_python_test(launcher_test.py LABEL stock NEEDS busybox ibv_devinfo verbs_tests)
wick_python_test(link_failure_test.py LABEL stock NEEDS failure_witness ip link_peer)
wick_python_test(polling_test.py LABEL stock NEEDS ib_send_lat taskset ucx_perftest)
wick_python_test(programs_test.py LABEL stock
  NEEDS fi_pingpong ib_write_bw ibv_devinfo qperf rping python:pyverbs ${WICK_PACKAGES})
wick_python_test(raw_packet_test.py LABEL stock NEEDS raw_ethernet_bw python:pyverbs valgrind)
wick_python_test(soak_test.py LABEL stock)
wick_python_test(subnet_test.py LABEL stock
  NEEDS ib_write_bw ibnetdiscover ibsim opensm rping ${WICK_PACKAGES})
wick_python_test(ucx_test.py LABEL stock NEEDS mpi_program mpirun ucx_perftest)

wick_python_test(guests_test.py LABEL guest judge NEEDS ethtool rping)
wick_python_test(link_failure_guests_test.py LABEL guest judge NEEDS failure_witness ip link_peer)
wick_python_test(subnet_guests_test.py LABEL guest judge NEEDS opensm)
