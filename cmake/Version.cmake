# Sets wick_version from wick/version.h, which is the one place that states it.
set(version_header ${CMAKE_CURRENT_LIST_DIR}/../common/os/include/wick/version.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_header})
file(STRINGS ${version_header} wick_version REGEX "^#define WICK_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM wick_version REPLACE ".* " "")
list(JOIN wick_version . wick_version)
