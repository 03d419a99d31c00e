find_package(benchmark REQUIRED)

# The idle device is made by reaching into the driver.
include_directories(${PROJECT_SOURCE_DIR}/driver/src)

add_executable(data_path_bench data_path_bench.cc allocations.cc)
target_link_libraries(data_path_bench PRIVATE wick::testing benchmark::benchmark)

add_executable(count_instructions count_instructions.cc)
target_link_libraries(count_instructions PRIVATE wick::testing)
