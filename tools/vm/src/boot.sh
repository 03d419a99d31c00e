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

bring_up() {
  must ip link set "$1" mtu "$adapter_mtu" up
  must ip address add "$2" dev "$1"
}

# The card's first function brings the bond its addresses.
enslave() {
  bond=bond$((0x${1%.*} - 5))
  options=/sys/class/net/$bond/bonding
  if [ "${1#*.}" = 0 ]; then
    [ -e "$options" ] || echo "+$bond" >/sys/class/net/bonding_masters
    echo "$bond_mode" >"$options/mode"
    echo 100 >"$options/miimon"
    [ "$bond_mode" = active-backup ] || echo layer3+4 >"$options/xmit_hash_policy"
    bring_up "$bond" "$3"
  fi
  echo "+$2" >"$options/slaves" || fail "could not add $2 to $bond"
  [ "${1#*.}" = 1 ] || return 0
  # The driver swaps the two RDMA devices for one in the background.
  for _ in $(seq 600); do
    set -- "$1" /sys/bus/pci/devices/0000:00:"${1%.*}".0/infiniband/mlx5_bond_*
    [ -e "$2" ] && [ -d "${2%/*/*}/infiniband_verbs" ] && return
    sleep 0.1
  done
  fail "has no mlx5_bond device: its drivers did not bond the ports"
}

set_up_functions() {
  # A port must not answer ARP for another's address, since they are all on one network.
  [ "$(echo "$functions" | wc -w)" = 1 ] || echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
  for function in $functions; do
    device=/sys/bus/pci/devices/${function%=*}
    [ -d "$device/infiniband" ] || fail "has no mlx5_0: its drivers refused the adapter"
    address=${function#*=}
    if [ -n "$bond_mode" ]; then
      enslave "${device##*:}" "$(ls "$device/net")" "$address"
    elif [ -n "$address" ]; then
      bring_up "$(ls "$device/net")" "$address"
    fi
  done
  for nodes in ${router:+198.18.0.0/17 198.18.128.0/18}; do
    must ip route add "$nodes" via "$router"
  done
}

bind_adapter() {
  device=/sys/bus/pci/devices/$pci_address
  case $bind in
    mlx5) set_up_functions ;;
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
