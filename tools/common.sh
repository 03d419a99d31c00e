# shellcheck shell=bash
# What the scripts share: installing Debian's packages, and building. Source it.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
packages=$root/build/packages

# Lets checkouts in different folders share one cache.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    fail "run this as root, then try again: $*"
  fi
}

update_package_lists() {
  [ -n "${lists_are_fresh:-}" ] || as_root apt-get update -qq
  lists_are_fresh=1
}

install_missing() {
  command -v dpkg-query >/dev/null || fail "this needs Debian; elsewhere, install the likes of: $*"
  local missing=() package
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_for_building() {
  install_missing ccache cmake g++ libabsl-dev libcli11-dev libibverbs-dev libisal-dev libmnl-dev \
    libpcap-dev librdmacm-dev libssl-dev ninja-build nlohmann-json3-dev pkgconf zlib1g-dev
}

# What the tests that need no guest run. Each name is the same in Debian 12 and 13.
install_for_testing() {
  install_missing busybox-static chromium dpdk-dev dpkg-dev ethtool file git hwloc-nox \
    ibsim-utils ibutils ibverbs-providers ibverbs-utils infiniband-diags iproute2 iputils-ping \
    libfabric-bin net-tools openmpi-bin opensm patchelf pciutils perftest python3 python3-cffi \
    python3-clang python3-pytest python3-pyverbs python3-scapy qperf rdmacm-utils spin tshark \
    ucx-utils util-linux valgrind xz-utils
  # Container images leave out documentation folders, where these two keep tests and examples.
  unpack usr/share/doc/rdma-core/tests python3-pyverbs
  unpack usr/share/doc/ibsim-utils ibsim-utils
  # Installed, it would start a service.
  unpack usr/bin/prometheus-node-exporter prometheus-node-exporter
  [ -d "$packages/usr/src" ] || {
    update_package_lists
    unpack usr/src "$(dependency_of "$(dependency_of linux-headers-amd64 '^linux-headers')" 'common$')"
  }
}

install_for_guests() {
  install_missing busybox-static kmod qemu-system-x86 xz-utils
  # Installed, it would start a service.
  unpack usr/sbin/ptp4l linuxptp
  [ -d "$packages/boot" ] || {
    update_package_lists
    unpack boot "$(dependency_of linux-image-amd64 '^linux-image')"
  }
}

# The package that another merely points to, such as today's kernel.
dependency_of() {
  apt-cache depends "$1" | awk -v pattern="$2" '$1 == "Depends:" && $2 ~ pattern { print $2; exit }'
}

# unpack PATH PACKAGE: adds the package's files to build/packages, unless that has PATH already.
unpack() {
  [ ! -e "$packages/$1" ] || return 0
  local draft=$packages.partial
  echo "Unpacking $2"
  update_package_lists
  rm -rf "$draft"
  mkdir -p "$draft" "$packages"
  (cd "$draft" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$2")
  dpkg -x "$draft"/*.deb "$draft/tree"
  cp -alf "$draft/tree/." "$packages/"
  rm -r "$draft"
}

# configure PRESET [CMAKE OPTION]...
configure() {
  cmake -S "$root" --preset "$1" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache --log-level=WARNING \
    "${@:2}" >/dev/null
}

# As configure, having installed what the tests are compiled with.
configure_for_testing() {
  install_for_building
  install_missing libbenchmark-dev libgmock-dev libgtest-dev libopenmpi-dev librapidcheck-dev \
    valgrind
  configure "$@"
}

# build FOLDER [TARGET]...
build() {
  ninja -C "$root/build/$1" -j "$(nproc)" "${@:2}"
}

# Builds all that is installed, never with -Werror. What tools/test has built already will do.
build_for_user() {
  install_for_building
  [[ $(ninja -C "$root/build/release" -n wick wick_testing 2>&1) = *"no work to do"* ]] || configure user
  build release wick wick_testing
}
