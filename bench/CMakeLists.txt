# The idle device is made by reaching into the driver.
include_directories(${PROJECT_SOURCE_DIR}/driver/ethernet/src ${PROJECT_SOURCE_DIR}/driver/tcp/src)

# The counting operator new and delete must not be inlined into their callers.
set_source_files_properties(allocations.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Callgrind's header marks the stretches whose instructions are counted.
find_path(WICK_VALGRIND_INCLUDE valgrind/callgrind.h)
if(WICK_VALGRIND_INCLUDE)
  add_library(valgrind_header INTERFACE)
endif()

wick_program(data_path_bench data_path_bench.cc allocations.cc
  LINKS wick::testing PkgConfig::WICK_WIRE benchmark::benchmark)
wick_program(count_instructions count_instructions.cc LINKS wick::testing valgrind_header)
wick_program(libmlx5_bench libmlx5_bench.cc idle_libmlx5.cc
  LINKS plain_verbs PkgConfig::WICK_RDMA benchmark::benchmark)
wick_program(trading_bench trading_bench.cc allocations.cc LINKS wick::testing valgrind_header)
wick_program(libmlx5_trading_bench libmlx5_trading_bench.cc idle_libmlx5.cc allocations.cc
  LINKS plain_verbs PkgConfig::WICK_RDMA valgrind_header)
wick_program(scale scale.cc LINKS wick::testing)
wick_program(open_hosts open_hosts.cc LINKS wick::testing)
wick_program(two_processes two_processes.cc LINKS wick::testing absl::str_format)
wick_program(tcp_round_trip tcp_round_trip.cc LINKS wick::testing absl::str_format)
if(NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(MPI QUIET IMPORTED_TARGET ompi-c)
  wick_program(all_reduce all_reduce.cc LINKS PkgConfig::MPI)
  set_source_files_properties(all_reduce.cc PROPERTIES COMPILE_DEFINITIONS OMPI_SKIP_MPICXX)
endif()
wick_program(idle_cost idle_cost.cc LINKS plain_verbs)
wick_program(wake_latency wake_latency.cc LINKS Threads::Threads)
wick_program(registration registration.cc LINKS plain_verbs)
