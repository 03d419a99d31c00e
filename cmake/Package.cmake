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
function(wick_install_pc name)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
wick_install_pc(wick-driver)

if(WICK_EMULATOR)
  wick_install_pc(wick)
  wick_install_pc(wick-c)
  install(FILES tools/wick/wick.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES tools/wick/completion.sh RENAME wick
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()
install(FILES README.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs TYPE DOC USE_SOURCE_PERMISSIONS)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Wick project")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION net)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Also runs unmodified verbs programs without hardware.")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # What wick vm runs, what the Python package needs, and what a program that links the libraries is built with.
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "busybox-static, kmod, linux-image-amd64, qemu-system-x86, \
xz-utils, python3-cffi, libabsl-dev, libibverbs-dev, libisal-dev, libpcap-dev, libssl-dev, zlib1g-dev")
  include(CPack)
endif()
