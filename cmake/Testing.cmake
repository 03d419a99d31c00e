# How the tests, examples and benchmarks are declared. Each names what it needs beyond Wick's own
# libraries, and is left out, with a message, where something is missing.
include(GoogleTest)

set(WICK_EVIDENCE ${PROJECT_SOURCE_DIR}/../shared/evidence CACHE PATH "Records of real adapters")
set(WICK_PACKAGES ${PROJECT_SOURCE_DIR}/build/packages CACHE PATH
  "The Debian packages that tools/test unpacks")

# Debian's own Python, which is the one that has scapy and pyverbs.
set(wick_python /usr/bin/python3)

find_package(benchmark QUIET)
find_package(GTest QUIET)
find_package(nlohmann_json REQUIRED)
find_package(rapidcheck QUIET)
pkg_check_modules(VERBS REQUIRED IMPORTED_TARGET libibverbs libmlx5 librdmacm)

# Sets `result` to whether a need is met. A need is a CMake target, a program, an absolute path,
# or python:MODULE.
function(wick_is_met result need)
  if(TARGET ${need})
    set(found TRUE)
  elseif(need MATCHES "^python:(.*)")
    execute_process(COMMAND ${wick_python} -c
      "import importlib.util, sys; sys.exit(not importlib.util.find_spec('${CMAKE_MATCH_1}'))"
      RESULT_VARIABLE status)
    string(COMPARE EQUAL "${status}" 0 found)
  elseif(IS_ABSOLUTE ${need})
    if(EXISTS ${need})
      set(found TRUE)
    endif()
  else()
    find_program(found ${need} PATHS /usr/sbin /sbin ${WICK_PACKAGES}/usr/bin NO_CACHE)
  endif()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# Sets `result` to whether all the needs are met, and says which are not.
function(wick_can_have result name)
  set(missing)
  foreach(need IN LISTS ARGN)
    wick_is_met(is_met ${need})
    if(NOT is_met)
      list(APPEND missing ${need})
    endif()
  endforeach()
  list(JOIN missing ", " missing)
  if(NOT missing)
    set(${result} TRUE PARENT_SCOPE)
  elseif(WICK_ALL_TESTS)
    message(FATAL_ERROR "${name} needs ${missing}, and WICK_ALL_TESTS is on")
  else()
    message(STATUS "Leaving out ${name}, which needs ${missing}")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# wick_program(NAME SOURCE... [LINKS TARGET...])
# A program that tests run, or a benchmark.
function(wick_program name)
  cmake_parse_arguments(program "" "" "LINKS" ${ARGN})
  wick_can_have(is_possible ${name} ${program_LINKS})
  if(is_possible)
    add_executable(${name} ${program_UNPARSED_ARGUMENTS})
    target_link_libraries(${name} PRIVATE ${program_LINKS})
  endif()
endfunction()

# wick_test(NAME SOURCE... [LINKS TARGET...])
# A GoogleTest program, each of whose cases is a test of CTest's.
function(wick_test name)
  wick_program(${name} ${ARGN} LINKS test_support)
  if(TARGET ${name})
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
      PROPERTIES TIMEOUT 600 ENVIRONMENT WICK_DEVICE=emu)
  endif()
endfunction()

# wick_unit_tests(SOURCE...)
# Adds cases to unit_tests, which all folders share so that it is linked only once.
function(wick_unit_tests)
  if(TARGET unit_tests)
    target_sources(unit_tests PRIVATE ${ARGN})
  endif()
endfunction()

# wick_python_test(FILE [LABEL LABEL...] [NEEDS NEED...])
# A file of unittest cases, as one test of CTest's. docs/testing.md lists the labels.
function(wick_python_test file)
  cmake_parse_arguments(test "" "" "LABEL;NEEDS" ${ARGN})
  cmake_path(GET file STEM name)
  if("guest" IN_LIST test_LABEL)
    list(APPEND test_NEEDS qemu-system-x86_64 busybox ${WICK_PACKAGES}/boot)
  endif()
  # Each tier of tools/test installs only what its own tests run, and may do so after configuring.
  if(NOT WICK_ALL_TESTS)
    wick_can_have(is_possible ${name} ${wick_python} ${test_NEEDS})
    if(NOT is_possible)
      return()
    endif()
  endif()
  add_test(NAME ${name} COMMAND ${wick_python} -B ${CMAKE_CURRENT_SOURCE_DIR}/${file} -v)
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support:${PROJECT_SOURCE_DIR}/bench:${PROJECT_BINARY_DIR}/lib/python3/dist-packages
    WICK=$<TARGET_FILE:wick>
    WICK_BUILD=${PROJECT_BINARY_DIR}
    WICK_DEVICE=emu
    WICK_DUMP_LAYOUTS=$<TARGET_FILE:dump_layouts>
    WICK_EVIDENCE=${WICK_EVIDENCE}
    WICK_KERNEL=${WICK_PACKAGES}
    WICK_PACKAGES=${WICK_PACKAGES}
    WICK_SANITIZE=${WICK_SANITIZE})
  # These take longest, so a cost has CTest start them first, before it has timed any.
  set_tests_properties(${name} PROPERTIES TIMEOUT 1500 COST 10 LABELS "${test_LABEL}"
    ENVIRONMENT_MODIFICATION PATH=path_list_append:${WICK_PACKAGES}/usr/bin)
endfunction()
