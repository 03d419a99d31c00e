// Connected adapters for a unit test: the real driver on emulated adapters, in virtual time.
// It works with any test framework. What cannot be set up throws testing::Error, which the
// framework reports as a failure.
#pragma once

#include <deque>
#include <map>
#include <stdexcept>

#include "wick/devices.h"
#include "wick/emu/virtual_host.h"
#include "wick/reduction.h"

namespace wick::internal {
class PortAttendant;
}

namespace wick::testing {

class Error : public std::runtime_error {
 public:
  explicit Error(const absl::Status& status)
      : std::runtime_error(status.ToString()), status_(status) {}

  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

inline void Must(const absl::Status& status) {
  if (!status.ok()) throw Error(status);
}
inline void Must(PostResult result) { Must(ToStatus(result)); }
template <class T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// Filters for faults. Any function of an emu::PacketInfo will do as well.
using emu::PacketFilter;
bool kAnyPacket(const emu::PacketInfo& packet);
// These five match only RDMA packets.
bool kRequest(const emu::PacketInfo& packet);
bool kAck(const emu::PacketInfo& packet);  // Not NAKs, nor an atomic's result.
bool kNak(const emu::PacketInfo& packet);
bool kReadResponse(const emu::PacketInfo& packet);
bool kAtomicResponse(const emu::PacketInfo& packet);
PacketFilter From(uint32_t node, PacketFilter filter = kAnyPacket);

struct EndpointOptions {
  QpOptions qp{};
  ConnectOptions connect{};
  size_t memory_bytes = 1 << 20;
};

// A QP with a CQ and registered memory, on any device. The members are there to be used directly.
// One thread at a time may use it.
class Endpoint {
 public:
  static constexpr size_t kMessageBytes = 4096;  // The most that Send and Received carry.

  explicit Endpoint(const Device& device, const EndpointOptions& options = {});

  // Connects both QPs, or gives two UD QPs each other's address.
  friend void Connect(Endpoint& a, Endpoint& b, const ConnectOptions& options);

  // These three use buffers of their own, and leave `memory` to the test.
  void Send(std::string_view message);
  void PostReceives(uint32_t count);
  // The messages that have arrived since the last call. It does not wait.
  std::vector<std::string> Received();

  // The next completion. Those of Send and PostReceives are passed over, unless they have failed.
  Completion Wait(absl::Duration timeout = absl::Seconds(120));

  // Packets that this endpoint's adapter has sent a second time. Needs a Fabric.
  uint64_t retransmits() const;

  std::vector<uint8_t> memory;
  Pd pd;
  Mr mr;
  Cq cq;
  std::optional<AddressHandle> peer;  // Of a UD QP.

 private:
  friend class Fabric;
  static constexpr uint64_t kOwnId = uint64_t{1} << 63;

  static constexpr size_t kMailboxBytes = fw::kGrhBytes + kMessageBytes;

  uint64_t TakeMailbox();
  // Gives the mailbox back, and throws, if its post was refused.
  void CheckPosted(uint64_t mailbox, PostResult result);
  uint8_t* Mailbox(uint64_t index) const { return &mailbox_bytes_[index * kMailboxBytes]; }
  void Drain();
  void Sort(const Completion& completion);

  // Registered at the start, since a command lets virtual time pass.
  size_t mailbox_count_;
  std::unique_ptr<uint8_t[]> mailbox_bytes_;
  Mr mailboxes_;
  size_t mailboxes_used_ = 0;
  std::vector<uint64_t> free_mailboxes_;
  std::vector<std::string> received_;
  std::deque<Completion> completions_;
  std::shared_ptr<emu::VirtualHost> host_;
  uint32_t node_ = 0;
  bool is_datagram_;
  Device device_;

 public:
  Qp qp;  // The last member, so that the QP is destroyed before its buffers are.
};

void Connect(Endpoint& a, Endpoint& b, const ConnectOptions& options = {});

struct FabricOptions {
  uint64_t seed = 1;
  emu::LinkType link = emu::LinkType::kInfiniBand;
  std::string model = "cx6";  // Or a profile's file.
  bool strict = true;
  emu::WqeFetch fetch = emu::WqeFetch::kAtDoorbell;
  bool ipv6 = false;  // On RoCE, node N is fd00::N rather than 198.18.0.N.
  std::string pcap{};
  bool print_reports = false;
  // As emu::Topology::Load takes it. Links and switches then take their time.
  std::string topology{};
  bool check = false;  // As --check=warn. Violations() then has what it finds.
  std::string trace{};
  bool timed = true;                // If not, packets cross the topology at once.
  emu::EthernetNetwork ethernet{};  // A switch's MTU and a router, on RoCE.
  // On RoCE, with it, links and the switch take their time.
  std::optional<emu::EthernetTiming> ethernet_timing{};
  // With it, the program is charged for its own time.
  std::optional<emu::ProgramTime> program_time{};
  // For every node, as in emu::AdapterOptions.
  std::shared_ptr<const emu::Extension> extension{};
  emu::TransactionSink transactions{};
  // Of each node: its cards, and the ports of each, where zero leaves that to the model.
  uint32_t cards = 1, ports = 0;
  uint32_t virtual_functions = 0;  // That each port of its first card can enable.
  // Of the topology. With adaptive routing, the adapters offer ConnectOptions::out_of_order.
  emu::SwitchOptions switches{};
  // For every node, as in emu::AdapterOptions.
  emu::DcqcnSettings dcqcn{};
  emu::RateControlMaker rate_control{};
};

// Emulated adapters and the network between them. Devices and endpoints keep the emulator alive, so
// they may outlive it.
class Fabric {
 public:
  // Says how often a fault has fired, for as long as its fabric exists.
  struct Fault {
    std::function<uint64_t()> times_fired;
  };

  explicit Fabric(const FabricOptions& options = {});

  // Boots the next node and waits for its port. Nodes count from 1.
  Device& AddDevice(const DeviceOptions& options = {});
  Device& AddDevice(const DeviceOptions& options, const emu::FunctionOptions& function);
  // What AddDevice gives a node unless told otherwise.
  emu::FunctionOptions default_function() const;
  Device& device(uint32_t node) { return devices_.at(node); }

  // Boots another of a node's functions, as emu::VirtualHost::OpenFunction counts them, and waits
  // for its port. AddDevice has booted function 0.
  Device OpenFunction(uint32_t node, uint32_t function, const DeviceOptions& options = {});

  // A node's ports count from 1, across its cards.
  void CutLink(uint32_t node, uint32_t port = 1) { ChangeCable(node, port, {.is_cut = true}); }
  void MendLink(uint32_t node, uint32_t port = 1) { ChangeCable(node, port, {.is_cut = false}); }
  void ChangeCable(uint32_t node, uint32_t port, const emu::CableChange& change);

  // Two new endpoints, on nodes 1 and 2. Those are booted if they have not been.
  std::pair<Endpoint, Endpoint> ConnectedPair(const EndpointOptions& options = {});
  // A member on each of these nodes, of a new tree of aggregation nodes. Needs a topology.
  std::vector<Reducer> ConnectedReducers(const std::vector<uint32_t>& nodes);

  // Each hits the next packet that passes the filter.
  Fault DropNext(PacketFilter filter = kAnyPacket);
  Fault DelayNext(PacketFilter filter, absl::Duration delay);
  Fault DuplicateNext(PacketFilter filter = kAnyPacket);
  Fault ReorderNext(PacketFilter filter = kAnyPacket);
  Fault CorruptNext(PacketFilter filter = kAnyPacket);
  Fault Inject(emu::PacketFault fault);
  // Takes what --fault takes, and counts all of it together. Nodes added later get it too.
  Fault Inject(std::string_view spec);
  void ClearFaults() { faults_->Clear(); }

  // Plays a capture into a node's Ethernet port, as emu::VirtualHost::Play describes.
  std::shared_ptr<const emu::Replay> Play(uint32_t node, const std::string& path,
                                          const emu::ReplayOptions& options = {});

  // Every EthernetPort of the fabric is served while any of the next three waits, and also while
  // any queue, port or TCP stack of its devices does.

  // Runs until no packet or timer is pending. False if that takes longer than `limit`.
  bool RunUntilIdle(absl::Duration limit);
  void RunFor(absl::Duration duration);
  // The CQ's next completion. Meanwhile every device's page faults are served, which Cq::Wait does
  // only for its own.
  Completion Wait(Cq& cq, absl::Duration timeout = absl::Seconds(120));
  absl::Duration elapsed() const { return absl::FromChrono(host_->now()); }

  // All that the model has had to explain. Violations() has only what silicon would not have
  // reported.
  const std::vector<emu::Report>& reports() const { return *reports_; }
  std::vector<std::string> Violations() const;

  // Needs a topology.
  emu::Switches& switches();
  emu::VirtualHost& host() { return *host_; }
  emu::Adapter& adapter(uint32_t node) { return host_->adapter(node); }
  // Closes the devices, each once its last object is gone.
  void CloseDevices() { devices_.clear(); }

 private:
  Device Boot(std::unique_ptr<PciFunction> function, DeviceOptions options, uint32_t number);

  FabricOptions options_;
  std::shared_ptr<std::vector<emu::Report>> reports_;
  std::shared_ptr<emu::VirtualHost> host_;
  std::shared_ptr<emu::FaultSet> faults_ = std::make_shared<emu::FaultSet>();
  std::shared_ptr<trace::Writer> trace_;
  std::shared_ptr<internal::PortAttendant> attendant_;
  std::map<uint32_t, Device> devices_;
};

}  // namespace wick::testing
