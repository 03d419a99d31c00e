// The options with which an adapter is opened, and what it reports of itself.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "wick/fw/port.h"

namespace wick {
namespace trace {
class Writer;
}

struct DeviceOptions {
  // The port's RoCE address, when no kernel gives it one. The default is 198.18.0.0 plus the low
  // 16 bits of its MAC address. On DevX, this picks one of the kernel's addresses.
  std::optional<Gid> roce_address{};
  // With false, only plain doorbells are used.
  bool blueflame = true;
  // Where rings and buffers go, if it has room. The default is the adapter's own NUMA node.
  std::optional<int> numa_node{};
  // Starts a thread that calls Progress.
  bool progress_thread = false;
  // The most that on-demand regions pin, all together.
  uint64_t paging_budget = uint64_t{1} << 30;
  // With false, or where the host refuses, a program must call Device::Invalidate before it remaps
  // memory of an on-demand region. Tracking takes two threads, from the first such region on.
  bool track_remapping = true;
  // Raises an event for the first packet that a QP gets while it is only ready to receive.
  bool established_events = false;
  absl::Duration command_timeout = absl::Seconds(60);
  absl::Duration boot_timeout = absl::Seconds(120);
  // Records commands, events and work; see wick/trace.h. Give each device a writer of its own.
  std::shared_ptr<trace::Writer> trace{};
  // Told of each stage of start-up once it has passed, and of the one that fails.
  std::function<void(std::string_view stage)> on_stage{};
  std::function<void(std::string_view stage)> on_failed_stage{};
  // Told of trouble that no call can return, as in a destructor. The default prints it.
  std::function<void(std::string_view warning)> on_warning{};

  // The port's MTU. On Ethernet it counts as `ip link` does, so 1500 gives paths of 1,024 bytes.
  // The default is the port's own, or 4,192 on a physical function that Wick owns.
  std::optional<uint32_t> mtu{};
  // The IPv4 router through which all other RoCE ports are reached. Progress answers its ARP
  // requests. It is not for DevX, where the kernel's routes decide.
  std::optional<Gid> gateway{};
  // The InfiniBand partition, with or without the bit for full membership. The default is the first
  // in the port's table of which the port is a full member, or else the first.
  std::optional<uint16_t> pkey{};
  // Stamps with the RealTimeClock if the adapter offers both clocks. DeviceInfo says which is used.
  bool real_time_stamps = false;
};

struct DeviceInfo {
  uint16_t vendor_id = 0;
  uint16_t device_id = 0;
  std::string model;
  bool virtual_function = false;
  bool emulated = false;  // It is Wick's model, on whatever host.
  std::string firmware;
  std::string board_id;
  uint64_t node_guid = 0;

  uint32_t max_qps = 0;
  uint32_t max_send_blocks = 0;  // The most blocks of 64 bytes in one send ring.
  uint32_t max_receive_depth = 0;
  uint32_t max_srq_depth = 0;
  uint32_t max_cq_depth = 0;
  uint32_t max_send_wqe_bytes = 0;
  uint32_t max_receive_wqe_bytes = 0;
  uint32_t max_read_depth = 0;
  uint32_t max_message_bytes = 0;
  uint32_t clock_khz = 0;
  bool atomics = false;
  // Some adapters cannot give an atomic's result in the host's byte order.
  bool atomic_results_big_endian = false;

  bool masked_atomics = false;  // Of 4 and 8 bytes.
  bool dc = false;
  bool xrc = false;
  uint32_t device_memory_bytes = 0;
  uint32_t max_copy_bytes = 0;  // For Qp::Copy.
  bool blueflame = false;
  std::string doorbells;  // How doorbells are rung on this host, and why.

  bool paging = false;
  bool implicit_paging = false;
  bool tracks_remapping = false;
  std::string paging_notes;  // How remapping is handled, or why there is no paging.

  bool rc = false, uc = false, ud = false;
  uint32_t max_dc_wqe_bytes = 0;
  bool indirect_keys = false;  // And windows.
  // The adapter has no ticks to give. Timestamps then hold seconds in their upper half, and
  // nanoseconds in their lower. Clock reads either kind.
  bool real_time_stamps = false;
  bool null_region = false;
  bool counted_rules = false;

  bool signatures = false, encryption = false;  // See BlockKey.
  uint32_t max_tags = 0;                        // Of a TagQueue.
  uint32_t max_dc_streams = 0;
  bool out_of_order = false;  // See ConnectOptions.
};

struct PortInfo {
  bool ethernet = false;
  fw::PortState state = fw::PortState::kDown;
  uint32_t mtu = 0;  // The largest path MTU.
  uint16_t lid = 0;
  uint16_t manager_lid = 0;
  bool grh_required = false;
  uint8_t gid_index = 0;
  Gid gid{};
  Mac mac{};
  uint32_t interface_index = 0;  // Of the kernel's network device, if the port has one.

  uint32_t ethernet_mtu = 0;  // As `ip link` counts it.
  bool roce_is_off = false;   // Then there is only raw Ethernet.
  // Of DeviceOptions::pkey, on InfiniBand. Zero if the port is not in that partition.
  uint16_t pkey = 0, pkey_index = 0;
};

// Of all the device's on-demand regions. A page is 4 KiB.
struct PagingCounters {
  uint64_t faults = 0;
  uint64_t failed_faults = 0;  // Each gave an error completion.
  uint64_t pages_mapped = 0;
  uint64_t pages_evicted = 0;
  uint64_t pages_invalidated = 0;
  uint64_t pinned_bytes = 0;  // At this moment, and not a total.
  absl::Duration time_in_faults;
  absl::Duration longest_fault;
};

// Where the kernel's files are, for a container that mounts them elsewhere.
struct VfioPaths {
  std::string sysfs = "/sys";
  std::string dev = "/dev";
};

}  // namespace wick
