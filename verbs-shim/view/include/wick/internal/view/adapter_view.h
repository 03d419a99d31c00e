// An adapter as Linux describes it to a process that has not opened it: its port, its network
// device and its counters. All comes from the run's settings and the fabric, so the launcher and
// every process of the run see the same.
#pragma once

#include "wick/internal/contract/contract.h"
#include "wick/internal/shared_fabric/fabric_memory.h"
#include "wick/mad.h"

namespace wick::shim {

// Room for a RoCE packet with 4,096 bytes of payload.
inline constexpr uint32_t kDefaultEthernetMtu = 4200;
inline constexpr uint32_t kSmallestMtu = 68;
// IFF_LOWER_UP, which is in a kernel header that clashes with libc's.
inline constexpr uint32_t kLowerUp = 1 << 16;
inline constexpr uint32_t kBondMonitorMillis = 100;  // What a bond shows as its miimon.
inline constexpr char kDriverName[] = "mlx5_core";

using InterfaceChange = emu::internal::message::Interface;

// What programs have set on an adapter's network device, and what its cables make of that.
struct LinkState {
  bool operator==(const LinkState&) const = default;
  bool has_carrier() const { return !set.is_down && (has_link[0] || has_link[1]); }

  emu::internal::InterfaceSettings set;
  std::array<bool, 2> has_link;  // On Ethernet. Only a bond has a second port.
  uint8_t active_port;           // Of an active-backup bond, counting from zero.
};
LinkState LinkStateOf(const Settings::Adapter& adapter, emu::internal::Directory& directory);

// Any thread may use it.
class AdapterView {
 public:
  // What the processes of a node have said of their objects.
  struct Census {
    std::vector<uint8_t> lists;    // One after another.
    std::vector<uint32_t> silent;  // The processes that did not answer in time.
  };

  AdapterView(const Settings& run_settings, uint32_t adapter_index, std::string fabric_folder)
      : run(run_settings),
        settings(run.adapters[adapter_index]),
        index(adapter_index),
        fabric_(std::move(fabric_folder)) {}
  AdapterView(const Run& this_run, uint32_t adapter_index);

  uint32_t interface_index() const { return run.interface_index + index; }
  uint32_t largest_mtu() const;
  uint32_t queue_length() const { return settings.is_ethernet ? 1000 : 256; }

  AdapterView Other(uint32_t other_index) const { return {run, other_index, fabric_}; }
  bool has_device() const { return index < run.device_count; }
  // False while its card is out.
  bool IsPresent() const;
  // Linux's number for its RDMA device. A card that returns gets a new one, by which librdmacm
  // knows to open it again. The number modulo kMaxAdapters is `index`.
  uint32_t DeviceIndex() const;

  // The port of its fabric that has an IPv4 address, or zero.
  uint32_t PortIdAt(const Gid& address) const;

  absl::StatusOr<LinkState> ReadLink() const;
  // On Ethernet it has only the states and the capabilities.
  absl::StatusOr<internal::mad::PortInfo> ReadPort() const;
  absl::StatusOr<Interface> ReadInterface() const;
  // What its cable has trained at. For a bond, that of the port that it uses first.
  absl::StatusOr<internal::mad::LinkRate> ReadRate() const;
  // In megabits a second.
  absl::StatusOr<uint32_t> ReadSpeed() const;
  // A port in a bond has those of its cable, and any other adapter those of its function.
  absl::StatusOr<emu::internal::Totals> ReadCounters() const;
  // A real adapter gets a cable that is sound, and counts nothing.
  absl::StatusOr<const emu::internal::PhysicalLayer*> Cable() const;
  // Null on Ethernet, and for a real adapter.
  absl::StatusOr<emu::internal::SharedSubnet*> Subnet() const;

  // It fills in the port.
  absl::Status ChangeInterface(InterfaceChange change) const;
  // Waits for the helper thread of each process, so the caller must not hold the kernel's lock.
  absl::StatusOr<Census> TakeCensus() const;

  const Settings& run;
  const Settings::Adapter& settings;
  const uint32_t index;

 private:
  template <class Request>
  absl::StatusOr<typename Request::Reply> Ask(const Request& request) const;
  absl::StatusOr<emu::internal::FabricMemory*> Memory() const;

  std::string fabric_;
};

}  // namespace wick::shim
