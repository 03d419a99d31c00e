// What stands behind each public object. Members are ordered so that an object is destroyed on
// the adapter before its memory is freed, and before what it was made from.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "wick/driver/internal/completion_ring.h"
#include "wick/driver/memory.h"
#include "wick/internal/channel/ring_pool.h"
#include "wick/internal/hw/queues.h"
#include "wick/internal/os/mapping.h"
#include "wick/internal/os/waiting.h"

namespace wick::internal {

struct Doorbell {
  std::unique_ptr<DoorbellPage> page;
  DoorbellRegister send;
};

// The router of DeviceOptions::gateway.
class Gateway {
 public:
  virtual ~Gateway() = default;
  virtual absl::StatusOr<Mac> Resolve() = 0;
};

// Something that must be served now and then, as an Ethernet port's ARP must.
class Chore {
 public:
  virtual ~Chore() = default;
  // It never waits, not even for a lock. True if there was anything to do.
  virtual bool TryToServe() = 0;
};

// Serves the chores of all of a test's devices, while any one of them is waited for.
class Attendant {
 public:
  virtual ~Attendant() = default;
  virtual void Add(std::weak_ptr<Chore> chore) = 0;
  // Gives the time at which to call it again.
  virtual absl::Time Serve() = 0;
};

struct DeviceState : Hardware {
  using Hardware::Hardware;
  ~DeviceState();

  absl::Status Start();
  absl::Status OpenDoorbell(Doorbell& doorbell, bool for_copies);
  void Dispatch(const fw::Eqe& event);
  void WakeEveryone();
  void StartProgressThread();
  // As ControlChannel::WaitUntil, for a wait outside any command. It may return early.
  void Sleep(absl::Time deadline, int wake_fd);
  absl::StatusOr<PortInfo> QueryPort();
  // As QueryPort, but an active port is asked again only after an event, or once a second has
  // passed: the kernel tells nobody of a new MTU.
  absl::StatusOr<PortInfo> KnownPort();

  RingPool rings{*channel};
  // Arms CQs, and rings for the QPs that have no page of their own.
  Doorbell shared_doorbell;
  uint32_t own_doorbells = 0;

  // QPs by user index. It never moves, so that polling needs no lock.
  Mapping qp_table;
  QpRings** qps() const { return reinterpret_cast<QpRings**>(qp_table.bytes()); }
  std::vector<uint32_t> free_user_indexes;
  uint32_t next_user_index = 0;
  uint32_t connections = 0;
  std::optional<PortInfo> known_port;
  absl::Time known_port_expiry;          // In the past after a port event.
  std::unique_ptr<Gateway> gateway;      // Null without one.
  std::shared_ptr<Attendant> attendant;  // Null outside a test.
  uint64_t link_returns = 0;             // How often the port has become active.
  std::weak_ptr<SrqState> xrc_placeholder, dc_placeholder;
  // The rings of QPs that the adapter did not confirm as destroyed, and that may yet complete.
  std::deque<QpRings> undestroyed_qps;

  absl::flat_hash_map<uint32_t, CqState*> cqs;
  // By the index of each key that checks signatures, the error that it has yet to take.
  absl::flat_hash_map<uint32_t, std::optional<fw::Cqe>> signature_errors;
  std::deque<Event> events;
  Waker waker;
  bool failed = false;

  PrivateFd stop;
  std::atomic<bool> stopping = false;
  std::thread thread;
};

absl::StatusOr<std::shared_ptr<DeviceState>> StartDevice(std::unique_ptr<ControlChannel> channel,
                                                         PciChannel* pci,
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
  // For copies whose own scratch buffer will not do. Null until there is one.
  std::unique_ptr<RingPool::Block> scratch;
  std::unique_ptr<Region> scratch_region;
  std::atomic<bool> has_scratch = false;  // So that only the first copy takes the lock.
};

struct DeviceMemoryState : Child {
  std::unique_ptr<DeviceBlock> block;
};

struct MrState : Child {
  std::shared_ptr<DeviceMemoryState> device_memory;
  std::shared_ptr<PdState> pd;
  std::unique_ptr<Region> region;
};

struct KeyState : Child {
  std::shared_ptr<PdState> pd;
  std::unique_ptr<FirmwareObject> object;
  uint32_t key = 0;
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

  QueuePlace place() const { return QueuePlace::Of(*ring, *record); }
  absl::Status Adopt(absl::StatusOr<NewObject> made) {
    WICK_RETURN_IF_ERROR(made.status());
    object = std::move(made->object);
    number = made->number;
    return absl::OkStatus();
  }
  // Describes the ring and the record, for an RQ or SQ.
  fw::WorkQueueContext RingContext(fw::WorkQueueType type, uint32_t pd, uint32_t entries,
                                   uint32_t stride) const;
  // Sends a command that describes the ring and the record.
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
  // Asks for one event, as Cq::Arm does. `consumed` is how many entries have been polled.
  void Arm(uint32_t consumed, bool solicited_only);
  absl::StatusOr<int> EventFd();
  absl::StatusOr<bool> TakeEvent();
  // As EventFd and TakeEvent, for a program's own event loop, which must also keep an emulator's
  // time moving.
  absl::StatusOr<int> LoopFd();
  absl::StatusOr<bool> TakeLoopEvent();
  // Sleeps until `is_done` is true. That may move `consumed` on, past entries that it hides. Any
  // `wake_fd` must be readable whenever EventFd is.
  absl::Status Await(absl::Duration timeout, const uint32_t& consumed,
                     absl::FunctionRef<bool()> is_done, int wake_fd = -1);

  CompletionRing completions;
  uint32_t events_seen = 0;  // Gives the sequence number of the next arming.
  bool has_event = false;
  absl::Status failure;
  std::optional<Waker> waker;
  PrivateFd loop_fd;  // Only on an emulator that needs it.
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
  bool matches_tags = false;
  std::shared_ptr<void> buffers;  // Those that a TagQueue posts.
  // For XRC and tags, where completions name the SRQ and no QP.
  std::shared_ptr<XrcDomainState> domain;
  std::shared_ptr<CqState> cq;
  std::optional<uint32_t> user_index;
  QpRings xrc_rings;
};

// The index by which completions find `rings`.
absl::StatusOr<uint32_t> TakeUserIndex(DeviceState& device, QpRings& rings);
// Frees the index of a QP or SRQ that has been destroyed, and drops its completions on these CQs.
void ReleaseUserIndex(DeviceState& device, uint32_t index, QpRings& rings,
                      std::initializer_list<CqState*> cqs);

}  // namespace wick::internal
