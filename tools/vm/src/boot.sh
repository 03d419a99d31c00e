#!/wick/busybox sh
# shellcheck shell=dash disable=SC2154 # The launcher writes /settings.
#
# The guest's first process: loads the drivers, builds a root from the host's files, and hands
# over to run.sh there. The second serial port carries reports to the launcher; see session.h.

export PATH=/wick
/wick/busybox --install -s /wick
mkdir -p /proc /sys /host /overlay /new
mount -t devtmpfs devtmpfs /dev
: >/dev/.wick-guest  # Tells wick run to keep its fabrics apart from the host's.
mount -t proc proc /proc
mount -t sysfs sysfs /sys

fail() {
  { echo "failed $1"; dmesg | tail -n 40; } >/dev/ttyS1
  poweroff -f
}

must() {
  output=$("$@" 2>&1) || fail "could not start: $output"
}

load() {
  for module in $1; do
    must insmod "/modules/$module"
  done
}

mount_9p() {
  must mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,access=any,$1" "$2" "$3"
}

mount_fresh() {
  must mkdir -p "/new$2"
  must mount -t "$1" -o "${3:-rw}" "$1" "/new$2"
}

build_root() {
  mount_9p ro,cache=loose host /host
  must mount -t tmpfs -o size=90% tmpfs /overlay
  mkdir -m 755 /overlay/upper /overlay/work
  must mount -t overlay \
    -o lowerdir=/host,upperdir=/overlay/upper,workdir=/overlay/work,redirect_dir=on overlay /new

  # Through links, since a path in a mount option cannot hold every character.
  ln -s "/host$module_index" /index
  ln -s "/host$module_tree" /tree
  mount_fresh overlay "/lib/modules/$(uname -r)" lowerdir=/tree:/index

  mount_fresh proc /proc
  mount_fresh sysfs /sys
  mount_fresh debugfs /sys/kernel/debug
  mount_fresh devtmpfs /dev
  mount_fresh devpts /dev/pts
  mount_fresh tmpfs /dev/shm
  ln -s /proc/self/fd /dev/fd
  ln -s fd/0 /dev/stdin
  ln -s fd/1 /dev/stdout
  ln -s fd/2 /dev/stderr

  # Not cached, so that the host and the guest see each other's changes at once. Without directio,
  # cache=mmap has Linux 6.12 hold writes back, and lose some if the file is looked at meanwhile.
  if [ -n "$shared_folder" ]; then
    must mkdir -p "/new$shared_folder"
    mount_9p cache=mmap,directio work "/new$shared_folder"
  fi
}

bind_adapter() {
  device=/sys/bus/pci/devices/$pci_address
  case $bind in
    mlx5)
      [ -e "$device/infiniband/mlx5_0" ] || fail "has no mlx5_0: its drivers refused the adapter"
      if [ -n "$adapter_address" ]; then
        nic=$(ls "$device/net")
        must ip link set "$nic" mtu "$adapter_mtu" up
        must ip address add "$adapter_address" dev "$nic"
        [ -z "$router" ] || must ip route add 198.18.0.0/24 via "$router"
      fi
      ;;
    vfio)
      # The IOMMU that wick adds to a microvm remaps no interrupts, which VFIO would refuse.
      [ ! -e /kernel/firmware/acpi ] ||
        echo 1 >/sys/module/vfio_iommu_type1/parameters/allow_unsafe_interrupts
      echo vfio-pci >"$device/driver_override"
      echo "$pci_address" >/sys/bus/pci/drivers_probe
      [ -e "$device/driver" ] || fail "could not bind vfio-pci to the adapter"
      ;;
  esac
}

set_up_network() {
  must ip link set lo up
  if [ -n "$outside_address" ]; then
    nic=$(ls /sys/bus/virtio/drivers/virtio_net/virtio*/net)
    must ip link set "$nic" mtu 4200 up
    must ip address add "$outside_address" dev "$nic"
  fi
}

# shellcheck source=/dev/null
. /settings
load "$base_modules"
set_up_network
hostname "$host_name"
build_root
must cp -a /wick /dev/.wick
# Last, because mlx5_ib then fills its key cache, which slows all else for seconds.
load "$adapter_modules"
bind_adapter
exec switch_root /new /dev/.wick/busybox sh /dev/.wick/run.sh
