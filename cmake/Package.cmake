# What find_package(wick) and pkg-config need in an installed copy.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/wick)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/wick-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(EXPORT wick-targets NAMESPACE wick:: DESTINATION ${package_folder})
install(FILES cmake/wick-config.cmake cmake/Dependencies.cmake
  ${PROJECT_BINARY_DIR}/wick-config-version.cmake DESTINATION ${package_folder})

# Paths start from the file's own folder, so that the installed tree can be moved.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/wick.pc.in wick.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/wick.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
