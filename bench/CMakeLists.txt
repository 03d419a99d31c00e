find_package(benchmark REQUIRED)

# The idle device is made by reaching into the driver.
include_directories(${PROJECT_SOURCE_DIR}/driver/src)

add_executable(data_path_bench data_path_bench.cc allocations.cc)
target_link_libraries(data_path_bench PRIVATE wick::testing benchmark::benchmark)

# Its operators must not be inlined into their callers.
set_source_files_properties(allocations.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(count_instructions count_instructions.cc)
target_link_libraries(count_instructions PRIVATE wick::testing)

add_executable(libmlx5_bench libmlx5_bench.cc idle_libmlx5.cc)
target_link_libraries(libmlx5_bench PRIVATE plain_verbs PkgConfig::WICK_RDMA benchmark::benchmark)

add_executable(trading_bench trading_bench.cc allocations.cc)
target_link_libraries(trading_bench PRIVATE wick::testing)

add_executable(libmlx5_trading_bench libmlx5_trading_bench.cc idle_libmlx5.cc allocations.cc)
target_link_libraries(libmlx5_trading_bench PRIVATE plain_verbs PkgConfig::WICK_RDMA)

add_executable(scale scale.cc)
target_link_libraries(scale PRIVATE wick::testing)

add_executable(idle_cost idle_cost.cc)
target_link_libraries(idle_cost PRIVATE plain_verbs)

add_executable(wake_latency wake_latency.cc)
target_link_libraries(wake_latency PRIVATE Threads::Threads)
