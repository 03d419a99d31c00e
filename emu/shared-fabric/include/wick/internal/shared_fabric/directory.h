// The memory that all members of a fabric share: who is where, and how to wake them.
#pragma once

#include <array>
#include <atomic>
#include <map>

#include "absl/status/statusor.h"
#include "wick/emu/adapter.h"
#include "wick/emu/ethernet_network.h"
#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"
#include "wick/fw/bar.h"
#include "wick/internal/adapter/ack_promises.h"
#include "wick/internal/adapter/physical_layer.h"
#include "wick/internal/network/ethernet_switch.h"
#include "wick/internal/shared_fabric/attention.h"
#include "wick/internal/shared_fabric/poller.h"
#include "wick/node_address.h"

namespace wick::emu::internal {

inline constexpr uint32_t kMaxMembers = 256;
// Each process of a node has one block of the QP numbers.
inline constexpr uint32_t kLogBlockQps = 17;
inline constexpr uint32_t kBlocks = 1 << (24 - kLogBlockQps);
static_assert(1 << kLogBlockQps <= AckPromises::kPlaces);

// Names a member. Its low byte is its seat, and the rest is never the same twice. Zero is nobody.
using MemberId = uint32_t;

struct LinkCounters {
  struct Traffic {
    void operator-=(const Traffic& before) { packets -= before.packets, octets -= before.octets; }
    uint64_t packets = 0, octets = 0;
  };
  Traffic sent[2], received[2];  // Unicast, then multicast.
  uint64_t discarded = 0;        // Datagrams for which a receiver had no room.
  uint64_t bad_frames = 0;
  // Plain Ethernet frames, which `sent` and `received` leave out: unicast, multicast, then
  // broadcast.
  Traffic frames_sent[3]{}, frames_received[3]{};
  // The part of `sent` and `received` that has passed the second port of a bond.
  Traffic second_sent{}, second_received{};
};

// What programs have set on a node's network device. All zero is the state in which it starts.
struct alignas(uint64_t) InterfaceSettings {
  bool operator==(const InterfaceSettings&) const = default;

  uint32_t mtu;  // Zero until it is set.
  bool is_down, is_promiscuous, takes_all_multicast;
};

struct CongestionCounters {
  uint64_t marked, sent, handled, ignored;
};

struct Totals {
  Totals& operator+=(const Totals& other) {
    using Words = std::array<uint64_t, sizeof(Totals) / sizeof(uint64_t)>;
    auto sum = std::bit_cast<Words>(*this);
    const auto more = std::bit_cast<Words>(other);
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += more[i];
    return *this = std::bit_cast<Totals>(sum);
  }

  // By the files that Linux has for them under a port.
  std::map<std::string, uint64_t> ByName(const CableCounters& cable) const;

  LinkCounters link{};
  QueueCounters queues{};
  uint64_t page_faults = 0, page_faults_resumed = 0, tag_matches = 0;
  CongestionCounters congestion{};
};

// The service fills a seat in before it sets the id. From then on only the member writes to it,
// except where noted.
struct alignas(fw::kPageSize) Seat {
  void Publish(const AdapterCounters& now) {
    qps.store(now.qps, std::memory_order_relaxed);
    page_faults.store(now.page_faults, std::memory_order_relaxed);
    page_faults_resumed.store(now.page_faults_resumed, std::memory_order_relaxed);
    tag_matches.store(now.tag_matches, std::memory_order_relaxed);
    congestion = {now.marked_packets, now.notifications_sent, now.notifications_handled,
                  now.notifications_ignored};
  }
  // For the service, after it has sent a message or changed the directory.
  void Announce() {
    ++news;
    attention.Wake();
  }

  Attention attention;
  std::atomic<uint32_t> news;

  alignas(64) std::atomic<MemberId> id;
  uint32_t capture;  // Members that have the same one write to the same file.
  bool is_guest, is_uplink;
  std::atomic<bool> has_groups, takes_frames;
  std::atomic<uint32_t> port_id;

  alignas(64) std::atomic<Time> heartbeat;
  std::atomic<uint64_t> qps, page_faults, page_faults_resumed, tag_matches;
  std::atomic<uint64_t> bad_frames;  // Counted by whoever damaged them.
  // What an uplink has learnt of the stations behind it: an IPv4 address, and a MAC address.
  struct Neighbour {
    std::atomic<uint32_t> address;
    Mac mac;
  };
  std::array<Neighbour, 64> neighbours;

  alignas(64) LinkCounters counters;
  CounterSets counter_sets;
  CongestionCounters congestion;
};

// What the fabric keeps for one PortId. Only the service writes it, except where noted.
struct Station {
  bool is_removed() const { return removals % 2 != 0; }

  std::array<std::atomic<MemberId>, kBlocks> owners;  // Of each block of its QP numbers.
  std::atomic<InterfaceSettings> interface;
  // Whether a run, a process or a guest has ever used it. A run may set it too.
  std::atomic<bool> was_used;

  // The rest is only for a physical port.
  std::atomic<uint32_t> removals;  // Each removal of its card counts, and each return.
  std::atomic<bool> is_of_two;     // Its card has two ports. Whoever uses the card says so.
  PhysicalLayer cable;  // On Ethernet; a subnet has its own. Its receivers count its errors.
  // These two are for the bond of this port with the next. The second is the port that an
  // active-backup bond uses, counting from zero: as in Linux, it stays until its link fails.
  std::atomic<InterfaceSettings> bond_interface;
  std::atomic<uint8_t> active_in_bond;
};

// The port with which another would be bonded.
constexpr uint32_t PartnerOf(uint32_t port_id) { return port_id ^ wick::internal::PortId(0, 1); }

// The stations follow it in memory, by node and index. Few of their pages are ever touched.
struct Directory {
  using Stations = std::array<Station, wick::internal::kPortIndexes>;

  static size_t BytesFor(uint32_t nodes) {
    return sizeof(Directory) + (nodes + 1) * sizeof(Stations);
  }

  bool HasPort(uint32_t port_id) const { return wick::internal::IsPortIdAmong(nodes, port_id); }
  // Says why a port cannot be used. A topology has its own say, in SharedSubnet::CheckPort.
  absl::Status CheckPort(uint32_t port_id) const;
  // The id must be zero, or one that HasPort takes.
  Station& StationOf(uint32_t port_id) {
    auto* stations = reinterpret_cast<Stations*>(this + 1);
    return stations[wick::internal::NodeOfPortId(port_id)][wick::internal::IndexOfPortId(port_id)];
  }
  // On Ethernet. Zero if it is for no port.
  uint32_t DestinationPort(const Packet& packet) const {
    const uint32_t port_id = wick::internal::PortIdOfMac(DestinationMac(packet));
    return HasPort(port_id) ? port_id : 0;
  }

  // A port's IPv4 address. One for which the plan has none is given a spare one, and keeps it.
  absl::StatusOr<Gid> AddressOf(uint32_t port_id);
  // The reverse. Zero for an address that is no port's.
  uint32_t PortIdAt(const Gid& address) const;

  // Whether a node has, or has had, a member.
  bool HasJoined(uint32_t node) const { return (joined[node / 64] >> node % 64 & 1) != 0; }
  void NoteJoined(uint32_t node) { joined[node / 64] |= uint64_t{1} << node % 64; }

  // Tells all who use a port's cable that it has changed: also those of a bond or a virtual
  // function.
  void AnnounceTo(uint32_t port_id) {
    for (Seat& seat : std::span(seats).first(seats_in_use)) {
      const uint32_t used = wick::internal::PhysicalPortId(seat.port_id);
      if (seat.id != 0 && (used == port_id || used == PartnerOf(port_id))) seat.Announce();
    }
  }
  Seat& SeatOf(MemberId id) { return seats[id % kMaxMembers]; }
  Poller& PollerOf(MemberId id) { return pollers[id % kMaxMembers]; }
  bool Has(MemberId id) { return id != 0 && SeatOf(id).id.load(std::memory_order_acquire) == id; }
  // The fabric's clock, which is real.
  Time Now() const { return std::chrono::steady_clock::now() - started; }

  LinkType link;
  uint32_t nodes;  // They count from 1.
  EthernetNetwork network;
  std::chrono::steady_clock::time_point started;
  std::atomic<uint32_t> members;
  std::atomic<uint32_t> seats_in_use;  // No seat from this index on is in use.
  EthernetSwitch ethernet;             // Its ports go by PortId.
  // By seat. They lie together, since an idle poller reads them all.
  alignas(64) std::array<Poller, kMaxMembers> pollers;
  std::array<CoreUse, 256> cores;  // By the core's number, modulo their count.
  std::array<Seat, kMaxMembers> seats;
  std::array<std::atomic<uint64_t>, wick::internal::kMostNodes / 64 + 1> joined;
  // The PortId that has each spare address. They lie between the last node's and 198.18.255.0.
  static constexpr uint32_t kFirstSpare = 0xc001, kSpares = 0xff00 - kFirstSpare;
  std::array<std::atomic<uint32_t>, kSpares> spare_owners;
};

// On InfiniBand, the function that a packet is for, once it has reached a port.
inline uint32_t FunctionAt(uint32_t port_id, const Packet& packet) {
  if (packet.framing != Framing::kGlobal) [[likely]]
    return port_id;
  const uint32_t function = wick::internal::VirtualPortIdOfGid(DestinationGid(packet));
  return wick::internal::PhysicalPortId(function) == port_id ? function : port_id;
}

}  // namespace wick::emu::internal
