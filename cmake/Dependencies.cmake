# Also installed, so that find_package(wick) finds the same libraries.
find_package(absl REQUIRED GLOBAL)
find_package(Threads REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
if(NOT TARGET PkgConfig::WICK_RDMA)
  pkg_check_modules(WICK_RDMA REQUIRED IMPORTED_TARGET GLOBAL libmlx5 libibverbs)
endif()

# Only the emulator needs these, so a program that links just the driver may lack them.
if(NOT TARGET PkgConfig::WICK_WIRE)
  pkg_check_modules(WICK_WIRE QUIET IMPORTED_TARGET GLOBAL libcrypto libisal libpcap zlib)
endif()
if(NOT TARGET PkgConfig::WICK_WIRE)
  message(STATUS "Wick's emulator needs libpcap, ISA-L, OpenSSL and zlib; without them, only wick::driver links")
endif()
