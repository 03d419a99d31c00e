// What stands behind the public Ethernet objects.
#pragma once

#include "wick/driver/ethernet.h"
#include "wick/fw/ethernet.h"
#include "wick/internal/objects/state.h"
#include "wick/internet.h"

namespace wick::internal {

// Creates an object that has only a number.
absl::StatusOr<NewObject> CreateNumbered(ControlChannel& channel, Bytes command);
inline FlowRule::Target TargetOf(const NewObject& made) { return {made.object.get(), made.number}; }

struct EthernetPortState : Child {
  PortInfo info;
  uint32_t max_frame = 0;
  uint8_t inline_mode = fw::kInlineNothing;
  bool names_inline_mode = false;  // In each send queue's context.
  std::shared_ptr<PdState> pd;
  NewObject domain, tis;
  NewObject counter_set;  // It may have no object.
};

// All that a queue shares with the adapter lies in one piece of memory, and so on few huge pages.
struct FrameQueueState : Child {
  // Lays the memory out, and creates the CQ.
  absl::Status Allocate(uint32_t entries, uint32_t wqe_bytes);
  fw::WorkQueueContext RingContext(uint32_t entries, uint32_t stride) const;

  std::shared_ptr<EthernetPortState> port;
  std::shared_ptr<UarState> uar;
  std::unique_ptr<DmaMemory> memory;
  uint8_t* buffers = nullptr;
  uint32_t buffer_stride = 0;
  std::unique_ptr<Region> region;
  std::shared_ptr<CqState> cq;
  std::unique_ptr<RateLimit> rate_limit;
  Queue work;
};

struct RxQueueState : FrameQueueState {
  FrameReceiveRing ring;
  NewObject tir;
  std::shared_ptr<HostStack> stack;  // Null for the stack's own queue.
  UniqueFd wake_fd;                  // For Wait: the queue's descriptor and the stack's.
};

struct TxQueueState : FrameQueueState {
  FrameSendRing ring;
};

// A table of one entry, which changes every frame that a rule sends to it.
struct ChangeTable {
  NewObject rewrite, reformat, table, group, entry;
};

struct RuleState : Child {
  std::shared_ptr<HostStack> stack;
  std::vector<std::shared_ptr<RxQueueState>> queues;
  NewObject rqt, tir, counter;
  ChangeTable changes;
  std::unique_ptr<Resource> installed, membership;
  std::vector<std::unique_ptr<Resource>> exceptions;  // To a rule that drops everything.
};

absl::StatusOr<std::shared_ptr<EthernetPortState>> CreateEthernetPort(
    const std::shared_ptr<DeviceState>& device);

// The host stack's own queue hears nothing that the port itself sends, and is not counted.
enum class QueueOwner : uint8_t { kProgram, kHostStack };

absl::StatusOr<std::shared_ptr<RxQueueState>> CreateRxQueue(
    const std::shared_ptr<EthernetPortState>& port, const RxQueueOptions& options,
    QueueOwner owner);
absl::StatusOr<std::shared_ptr<TxQueueState>> CreateTxQueue(
    const std::shared_ptr<EthernetPortState>& port, const TxQueueOptions& options);

// A header with its checksum, behind an Ethernet header. `options` is in whole dwords.
std::vector<uint8_t> Ipv4Frame(const UdpAddress& from, const UdpAddress& to, IpProtocol protocol,
                               uint8_t time_to_live, Bytes options, size_t payload_size,
                               uint16_t vlan = 0);
absl::Status CheckVlan(uint16_t vlan);

}  // namespace wick::internal
