cmake_minimum_required(VERSION 3.25)
project(wick VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "A user-space driver for mlx5 adapters, and an emulator of them")

# A project that embeds Wick gets the libraries and the command, and keeps its own settings.
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests and benchmarks" ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
endif()
option(WICK_WERROR "Treat warnings as errors" OFF)
option(WICK_ALL_TESTS "Leave out no test, whatever is missing" OFF)
option(WICK_UNITY "Build the emulator's data path as one unit, which makes it faster" ON)
option(WICK_FUZZ "Build the fuzzer, as tools/fuzz does" OFF)
set(WICK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

# Headers are read once for many files, whose private names must then differ within a target.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(firmware-cmds)
add_subdirectory(emu)
add_subdirectory(driver)
add_subdirectory(devices)
add_subdirectory(verbs-shim)
add_subdirectory(tools/wick)

include(cmake/Package.cmake)

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  include(cmake/Testing.cmake)
  add_subdirectory(docs/examples)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
