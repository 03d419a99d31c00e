# Two libraries, so that a program which only opens devices links nothing meant for tests.
set(for_tests src/port_attendant.cc src/testing_endpoint.cc src/testing_fabric.cc
  src/testing_peer.cc)
wick_part(devices WITHOUT ${for_tests})

wick_library(devices PARTS devices)
target_link_libraries(wick_devices PUBLIC wick::driver PRIVATE wick::emu absl::str_format)

wick_library(testing SOURCES ${for_tests})
target_link_libraries(wick_testing PUBLIC wick::devices wick::emu PRIVATE absl::str_format)

# libwick.so exports the C interface and nothing else. Its version changes only if that breaks.
wick_part(devices/c LINKS absl::cleanup)
add_library(wick_c SHARED)
add_library(wick::c ALIAS wick_c)
wick_add_parts(wick_c devices/c)
set_target_properties(wick_c PROPERTIES OUTPUT_NAME wick EXPORT_NAME c SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
target_include_directories(wick_c INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(wick_c PRIVATE wick::testing absl::flat_hash_map absl::str_format absl::strings)
target_link_options(wick_c PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c/src/exports.map LINKER:--as-needed)
install(TARGETS wick_c EXPORT wick-targets)
install(DIRECTORY c/include/ TYPE INCLUDE)

# The Python package reads c.h for its declarations, and finds the library from its own place. The
# build's copy is made of links, so that it is never stale.
set(package lib/python3/dist-packages/wick)
file(GLOB modules CONFIGURE_DEPENDS python/wick/*.py python/wick/py.typed)
list(APPEND modules ${CMAKE_CURRENT_SOURCE_DIR}/c/include/wick/c.h)
file(RELATIVE_PATH to_library ${CMAKE_INSTALL_PREFIX}/${package} ${CMAKE_INSTALL_FULL_LIBDIR}/libwick.so.1)
file(WRITE ${PROJECT_BINARY_DIR}/${package}/library.txt ${to_library})
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${PROJECT_BINARY_DIR}/${package}/${name} SYMBOLIC)
endforeach()
install(FILES ${modules} ${PROJECT_BINARY_DIR}/${package}/library.txt DESTINATION ${package})

install(FILES systemverilog/wick_pkg.sv DESTINATION ${CMAKE_INSTALL_DATADIR}/wick)
