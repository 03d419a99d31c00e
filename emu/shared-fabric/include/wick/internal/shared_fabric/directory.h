// The memory that all members of a fabric share: who is where, and how to wake them.
#pragma once

#include <array>
#include <atomic>
#include <map>

#include "wick/emu/adapter.h"
#include "wick/emu/ethernet_network.h"
#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"
#include "wick/fw/bar.h"
#include "wick/internal/adapter/ack_promises.h"
#include "wick/internal/network/ethernet_switch.h"
#include "wick/internal/shared_fabric/attention.h"
#include "wick/internal/shared_fabric/poller.h"
#include "wick/node_address.h"

namespace wick::emu::internal {

using wick::internal::kSharedNodes;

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
};

// What programs have set on a node's network device. All zero is the state in which it starts.
struct alignas(uint64_t) InterfaceSettings {
  bool operator==(const InterfaceSettings&) const = default;

  uint32_t mtu;  // Zero until it is set.
  bool is_down, is_promiscuous, takes_all_multicast;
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
  std::map<std::string, uint64_t> ByName() const;

  LinkCounters link{};
  QueueCounters queues{};
  uint64_t page_faults = 0, page_faults_resumed = 0;
};

// The service fills a seat in before it sets the id. From then on only the member writes to it,
// except where noted.
struct alignas(fw::kPageSize) Seat {
  void Publish(const AdapterCounters& now) {
    qps.store(now.qps, std::memory_order_relaxed);
    page_faults.store(now.page_faults, std::memory_order_relaxed);
    page_faults_resumed.store(now.page_faults_resumed, std::memory_order_relaxed);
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
  std::atomic<uint32_t> node;

  alignas(64) std::atomic<Time> heartbeat;
  std::atomic<uint64_t> qps, page_faults, page_faults_resumed;
  std::atomic<uint64_t> bad_frames;  // Counted by whoever damaged them.
  // What an uplink has learnt of the stations behind it: an IPv4 address, and a MAC address.
  struct Neighbour {
    std::atomic<uint32_t> address;
    Mac mac;
  };
  std::array<Neighbour, 64> neighbours;

  alignas(64) LinkCounters counters;
  CounterSets counter_sets;
};

struct Directory {
  void AnnounceTo(uint32_t node) {
    for (uint32_t block = 0; node <= kSharedNodes && block < kBlocks; ++block) {
      if (const MemberId id = owners[node][block]) SeatOf(id).Announce();
    }
  }
  Seat& SeatOf(MemberId id) { return seats[id % kMaxMembers]; }
  Poller& PollerOf(MemberId id) { return pollers[id % kMaxMembers]; }
  bool Has(MemberId id) { return id != 0 && SeatOf(id).id.load(std::memory_order_acquire) == id; }
  // The fabric's clock, which is real.
  Time Now() const { return std::chrono::steady_clock::now() - started; }

  LinkType link;
  EthernetNetwork network;
  std::chrono::steady_clock::time_point started;
  std::atomic<uint32_t> members;
  std::atomic<uint32_t> seats_in_use;  // No seat from this index on is in use.
  // Who has each block of each node's QP numbers.
  std::array<std::array<std::atomic<MemberId>, kBlocks>, kSharedNodes + 1> owners;
  // By node. Only the service writes them.
  std::array<std::atomic<InterfaceSettings>, kSharedNodes + 1> interfaces;
  // Whether a run, a process or a guest has ever used each node.
  std::array<std::atomic<bool>, kSharedNodes + 1> was_used;
  EthernetSwitch ethernet;  // Each of its ports is a node.
  // By seat. They lie together, since an idle poller reads them all.
  alignas(64) std::array<Poller, kMaxMembers> pollers;
  std::array<CoreUse, 256> cores;  // By the core's number, modulo their count.
  std::array<Seat, kMaxMembers> seats;
};

// On Ethernet. Zero if it is for no node.
inline uint32_t DestinationNode(const Packet& packet) {
  const uint32_t node = wick::internal::NodeOfMac(DestinationMac(packet));
  return node <= kSharedNodes ? node : 0;
}

}  // namespace wick::emu::internal
