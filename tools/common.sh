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
  command -v dpkg-query >/dev/null || fail "this needs Debian 12; elsewhere, install the likes of: $*"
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
  install_missing ccache cmake g++ libabsl-dev libcli11-dev libibverbs-dev libisal-dev libpcap-dev \
    librdmacm-dev ninja-build nlohmann-json3-dev pkgconf
}

install_for_testing() {
  install_for_building
  install_missing busybox-static ethtool git ibverbs-providers ibverbs-utils infiniband-diags \
    iproute2 iputils-ping kmod libbenchmark-dev libfabric-bin libgmock-dev libgtest-dev \
    libopenmpi-dev librapidcheck-dev openmpi-bin perftest python3 python3-pyverbs python3-scapy \
    qemu-system-x86 qperf rdmacm-utils tshark ucx-utils util-linux valgrind xz-utils
  install_missing ibsim-utils opensm
  install_missing dpkg-dev file patchelf
}

# The package that another merely points to, such as today's kernel.
dependency_of() {
  apt-cache depends "$1" | awk -v pattern="$2" '$1 == "Depends:" && $2 ~ pattern { print $2; exit }'
}

# The kernel for guests and its headers must not be installed on the host. rdma-core's tests and
# ibsim's examples live in documentation folders, which container images leave out.
unpack_outside_judges() {
  [ ! -d "$packages/usr/share/doc/ibsim-utils" ] || return 0
  [ -n "$(dependency_of linux-image-amd64 '^linux-image' 2>/dev/null)" ] || update_package_lists
  local draft=$packages.partial
  rm -rf "$draft"
  mkdir -p "$draft"
  download_judges "$draft" || { update_package_lists && download_judges "$draft"; }
  local archive
  for archive in "$draft"/*.deb; do
    dpkg -x "$archive" "$draft"
    rm "$archive"
  done
  rm -rf "$packages"
  mv "$draft" "$packages"
}

download_judges() {
  local kernel headers
  kernel=$(dependency_of linux-image-amd64 '^linux-image')
  headers=$(dependency_of "$(dependency_of linux-headers-amd64 '^linux-headers')" 'common$')
  echo "Unpacking $kernel, $headers and rdma-core's tests"
  (cd "$1" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" \
    "$kernel" "$headers" python3-pyverbs ibsim-utils)
}

# configure NAME [CMAKE OPTION]...
configure() {
  cmake -S "$root" -B "$root/build/$1" -G Ninja -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    --log-level=WARNING "${@:2}" >/dev/null
}

# build NAME [TARGET]...
build() {
  ninja -C "$root/build/$1" -j "$(nproc)" "${@:2}"
}

configure_for_testing() {
  configure "$1" -DBUILD_TESTING=ON -DWICK_WERROR=ON -DWICK_ALL_TESTS=ON "${@:2}"
}
