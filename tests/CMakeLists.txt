# Each folder declares its own tests, with the functions of cmake/Testing.cmake.

# Assertions make large functions, which take long to optimise and gain nothing by it.
add_compile_options(-O0)

add_subdirectory(support)

wick_test(unit_tests LINKS wick::emu)
if(TARGET unit_tests)
  target_include_directories(unit_tests PRIVATE
    ${PROJECT_SOURCE_DIR}/emu/adapter/src ${PROJECT_SOURCE_DIR}/emu/hosts/src)
  target_compile_definitions(unit_tests PRIVATE WICK_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
endif()

# A folder comes after those whose programs it needs.
add_subdirectory(driver)
add_subdirectory(tcp)
add_subdirectory(emu)
add_subdirectory(firmware-cmds)
add_subdirectory(shim)
add_subdirectory(routing)
add_subdirectory(cards)
add_subdirectory(fabrics)
add_subdirectory(survival)
add_subdirectory(workbench)
add_subdirectory(model)
add_subdirectory(tools)
add_subdirectory(interop)
add_subdirectory(offloads)
add_subdirectory(congestion-management)
add_subdirectory(differential)
add_subdirectory(perftest)
add_subdirectory(dpdk)
add_subdirectory(upper-layers)
add_subdirectory(records)
add_subdirectory(package)
add_subdirectory(release)
add_subdirectory(fuzz)
