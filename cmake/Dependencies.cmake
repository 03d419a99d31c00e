# Also installed, so that find_package(wick) finds the same libraries.
find_package(absl REQUIRED GLOBAL)
find_package(Threads REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
if(NOT TARGET PkgConfig::WICK_RDMA)
  pkg_check_modules(WICK_RDMA REQUIRED IMPORTED_TARGET GLOBAL libmlx5 libibverbs)
  pkg_check_modules(WICK_WIRE REQUIRED IMPORTED_TARGET GLOBAL libisal libpcap)
endif()
