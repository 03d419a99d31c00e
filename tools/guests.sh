# shellcheck shell=bash disable=SC2154 # common.sh sets root.
# Unpacks what judges `wick vm`: newer kernels and QEMUs, and the programs that set storage up.
# Source it after common.sh.

guests=$root/build/guests

# Installed, these would start services. Their libraries have other names in each release.
unpack_storage_programs() {
  local libraries
  update_package_lists
  unpack etc/iscsi open-iscsi
  unpack usr/sbin/exportfs nfs-kernel-server
  unpack usr/sbin/ibsrpdm srptools
  mapfile -t libraries < <(apt-cache depends open-iscsi nfs-kernel-server srptools |
    awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }')
  install_missing "${libraries[@]}"
}

# Debian 12 gets linux-6.12. Later releases get linux-backports and qemu-backports.
unpack_guest_judges() {
  local codename
  # shellcheck source=/dev/null
  codename=$(. /etc/os-release && echo "$VERSION_CODENAME")
  if [ "$codename" = bookworm ]; then
    unpack_guest_part linux-6.12 download_linux_6_12
  else
    unpack_guest_part linux-backports download_backported_linux "$codename"
    unpack_guest_part qemu-backports download_backported_qemu "$codename"
  fi
  rm -rf "$guests/apt"
}

# unpack_guest_part NAME COMMAND...: the command downloads packages into its working folder.
unpack_guest_part() {
  local tree=$guests/$1 draft=$guests/$1.partial archive
  [ ! -d "$tree" ] || return 0
  echo "Unpacking $1 for guests"
  rm -rf "$draft"
  mkdir -p "$draft"
  (cd "$draft" && "${@:2}")
  for archive in "$draft"/*.deb; do
    dpkg -x "$archive" "$draft"
    rm "$archive"
  done
  mv "$draft" "$tree"
}

download_linux_6_12() {
  update_package_lists
  apt-get download -qq -o APT::Sandbox::User="$(id -un)" \
    "$(dependency_of linux-image-6.12-amd64 '^linux-image')"
}

# The image package may hold the kernel itself, or depend on the packages that do.
download_backported_linux() {
  local image parts
  use_backports "$1"
  image=$(dependency_of "linux-image-amd64/$1-backports" '^linux-image')
  mapfile -t parts < <(apt-cache depends "$image" | grep -oE 'linux-(base|binary|modules)-[0-9].*')
  apt-get download -qq "$image" "${parts[@]}"
}

# Takes also the libraries and firmware that the host lacks, and adds a script that runs it there.
download_backported_qemu() {
  use_backports "$1"
  apt-get install -qq --download-only --reinstall --no-install-recommends -t "$1-backports" \
    -o Dir::Cache::archives="$PWD" qemu-system-x86 qemu-system-common qemu-system-data >/dev/null
  cat >qemu-system-x86_64 <<'SCRIPT'
#!/bin/sh
usr=${0%/*}/usr
export LD_LIBRARY_PATH="$usr/lib/x86_64-linux-gnu" QEMU_MODULE_DIR="$usr/lib/x86_64-linux-gnu/qemu"
exec "$usr/bin/qemu-system-x86_64" -L "$usr/share/qemu" -L "$usr/share/seabios" "$@"
SCRIPT
  chmod +x qemu-system-x86_64
}

# Gives this shell's apt the backports of the host's own mirror, and leaves the host's lists alone.
use_backports() {
  local state=$guests/apt mirror
  # shellcheck disable=SC2016 # apt expands it.
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $1" | sed -n 1p)
  [ -n "$mirror" ] || fail "apt has no source for $1, so its backports cannot be found"
  mkdir -p "$state"/{lists/partial,sources.list.d}
  printf 'deb %s %s main\n' "$mirror" "$1" "$mirror" "$1-backports" >"$state/sources.list"
  cat >"$state/apt.conf" <<CONFIG
Dir::Etc::sourcelist "$state/sources.list";
Dir::Etc::sourceparts "$state/sources.list.d";
Dir::State::lists "$state/lists";
Dir::Cache "$state";
Debug::NoLocking "true";
APT::Sandbox::User "$(id -un)";
CONFIG
  export APT_CONFIG=$state/apt.conf
  apt-get update -qq
}
