// What stands behind each public object. Members are ordered so that an object is destroyed on
// the adapter before its memory is freed, and before what it was made from.
#pragma once

#include <deque>
#include <mutex>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "control_channel.h"
#include "os.h"
#include "ring_pool.h"
#include "wick/driver/internal/completion_ring.h"

namespace wick::internal {

using Lock = std::lock_guard<std::recursive_mutex>;

struct Doorbell {
  std::unique_ptr<DoorbellPage> page;
  DoorbellRegister send;
};

class Pager;

// Where the handler of page faults finds a queue's WQEs.
struct QueueRings {
  fw::ServiceType service{};
  Bytes send{}, receive{};
  uint32_t receive_stride = 0;
};

struct DeviceState {
  DeviceState(std::unique_ptr<ControlChannel> opened, DeviceOptions device_options);
  ~DeviceState();

  absl::Status Start();
  absl::Status OpenDoorbell(Doorbell& doorbell, bool for_copies);
  // The channel's, and page faults.
  absl::Status Progress();
  void Dispatch(const fw::Eqe& event);
  void WakeEveryone();
  void StartProgressThread();
  // For a QP's context: the adapter's default, where it has a choice.
  uint8_t TimestampFormat() const {
    return caps.sq_ts_format() != 0 || roce_caps.qp_ts_format() != 0 ? 1 : 0;
  }

  std::recursive_mutex mutex;
  const DeviceOptions options;
  std::unique_ptr<ControlChannel> channel;
  RingPool rings;
  fw::GeneralCaps caps;
  fw::RoceCaps roce_caps;
  fw::PagingCaps paging_caps;
  DeviceInfo info;

  std::unique_ptr<FirmwareObject> counter_set;
  uint8_t counter_set_id = 0;
  // Arms CQs, and rings for the QPs that have no page of their own.
  Doorbell shared_doorbell;
  uint32_t own_doorbells = 0;

  // QPs by user index. It never moves, so that polling needs no lock.
  Mapping qp_table;
  QpRings** qps() const { return reinterpret_cast<QpRings**>(qp_table.bytes()); }
  std::vector<uint32_t> free_user_indexes;
  uint32_t next_user_index = 0;
  uint32_t connections = 0;
  std::weak_ptr<SrqState> xrc_placeholder;
  // Those that the adapter did not confirm as destroyed, and that may yet complete.
  std::deque<QpRings> undestroyed_qps;

  absl::flat_hash_map<uint32_t, CqState*> cqs;
  std::deque<Event> events;
  Waker waker;
  bool failed = false;
  bool is_on_real_time = false;  // Its host has a calendar apart from the clock of Now.

  absl::flat_hash_map<uint32_t, QueueRings> qp_rings, srq_rings;
  std::unique_ptr<Pager> pager;  // Null until there is an on-demand region.

  PrivateFd stop;
  std::atomic<bool> stopping = false;
  std::thread thread;
};

absl::StatusOr<std::shared_ptr<DeviceState>> StartDevice(std::unique_ptr<ControlChannel> channel,
                                                         const DeviceOptions& options);

// Each state is made and destroyed under the device's lock.
struct Child {
  std::shared_ptr<DeviceState> device;
};

template <class State>
std::shared_ptr<State> MakeState(const std::shared_ptr<DeviceState>& device) {
  auto* state = new State;
  state->device = device;
  return {state, [](State* dying) {
            const std::shared_ptr<DeviceState> owner = dying->device;
            const Lock lock(owner->mutex);
            delete dying;
          }};
}

struct PdState : Child {
  std::unique_ptr<Domain> domain;
};

struct DeviceMemoryState : Child {
  std::unique_ptr<DeviceBlock> block;
};

struct MrState : Child {
  std::shared_ptr<DeviceMemoryState> device_memory;
  std::shared_ptr<PdState> pd;
  std::unique_ptr<Region> region;
};

struct UarState : Child {
  UarState() = default;
  UarState(const UarState&) = delete;
  ~UarState();

  Doorbell doorbell;
};

// What every queue has.
struct Queue : Child {
  // Allocates the ring and the record.
  absl::Status Allocate(size_t ring_bytes);

  // Describes them for an RMP, RQ or SQ.
  fw::WorkQueueContext RingContext(fw::WorkQueueType type, uint32_t pd, uint32_t entries,
                                   uint32_t stride) const;
  // Sends a command that describes them.
  template <class Command>
  absl::StatusOr<typename Command::Reply> Create(const Command& command,
                                                 std::initializer_list<fw::EventType> events) {
    typename Command::Reply reply;
    WICK_ASSIGN_OR_RETURN(
        object, device->channel->Create(
                    WithList(command, ListBytes(ring ? ring->PageList() : std::vector<uint64_t>())),
                    fw::AsMutableBytes(reply)));
    WICK_RETURN_IF_ERROR(object->Subscribe(events));
    return reply;
  }

  template <class Command>
  absl::Status Modify(const Command& command) {
    typename Command::Reply reply;
    return object->Modify(fw::AsBytes(command), fw::AsMutableBytes(reply));
  }

  template <class Command>
  absl::StatusOr<typename Command::Reply> Query(const Command& command) {
    typename Command::Reply reply;
    WICK_RETURN_IF_ERROR(object->Query(fw::AsBytes(command), fw::AsMutableBytes(reply)));
    return reply;
  }

  std::unique_ptr<RingPool::Block> ring, record;
  std::unique_ptr<FirmwareObject> object;
  uint32_t number = 0;
};

struct CqState : Queue {
  CqState() = default;
  CqState(const CqState&) = delete;
  ~CqState();

  // Creates it on the adapter, once it has its ring and record.
  absl::Status Start(uint32_t entries, fw::CqContext context);
  // As Cq's. `consumed` is how many entries have been polled.
  void Arm(uint32_t consumed, bool solicited_only);
  absl::StatusOr<int> EventFd();
  absl::StatusOr<bool> TakeEvent();
  // Sleeps until `is_done` is true.
  absl::Status Await(absl::Duration timeout, uint32_t consumed, absl::FunctionRef<bool()> is_done);

  CompletionRing completions;
  uint32_t events_seen = 0;  // Gives the sequence number of the next arming.
  bool has_event = false;
  absl::Status failure;
  std::optional<Waker> waker;
};

struct XrcDomainState : Child {
  std::unique_ptr<FirmwareObject> object;
  uint32_t number = 0;
};

struct SrqState : Queue {
  SrqState() = default;
  SrqState(const SrqState&) = delete;
  ~SrqState();

  std::shared_ptr<PdState> pd;
  SharedRing receives;
  uint32_t depth = 0;
  // For XRC, where completions name the SRQ and no QP.
  std::shared_ptr<XrcDomainState> domain;
  std::shared_ptr<CqState> cq;
  std::optional<uint32_t> user_index;
  QpRings xrc_rings;
};

// Asks for one event, when fewer receives than this are left.
fw::ModifyRmp ArmRmp(uint32_t number, uint32_t limit);
fw::ArmXrcSrq ArmXrcSrq(uint32_t number, uint32_t limit);
// A key that UMR requests give its entries.
fw::CreateMkey FreeIndirectKey(uint32_t pd, uint32_t entries, bool peer_may_invalidate);

// The index by which completions find `rings`.
absl::StatusOr<uint32_t> TakeUserIndex(DeviceState& device, QpRings& rings);
// Once their object has been destroyed. Its completions on these CQs are dropped.
void ReleaseUserIndex(DeviceState& device, uint32_t index, QpRings& rings,
                      std::initializer_list<CqState*> cqs);

inline uint8_t Log2(uint32_t value) { return std::countr_zero(std::bit_ceil(value)); }

}  // namespace wick::internal
