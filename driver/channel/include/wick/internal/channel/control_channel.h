// What objects are built on: commands, memory, doorbell pages and events. One kind of channel owns
// a PCI function; the other goes through the kernel. The device's lock guards every call but Now
// and WaitUntil.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "wick/driver/access.h"
#include "wick/driver/device_info.h"
#include "wick/driver/dma_buf.h"
#include "wick/fw/bar.h"
#include "wick/fw/clock.h"
#include "wick/fw/cqe.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/steering.h"
#include "wick/internal/firmware_cmds/command_table.h"
#include "wick/pci_function.h"
#include "wick/status_macros.h"

namespace wick::internal {

// Owns something on the adapter, and destroys it in its destructor.
class Resource {
 public:
  virtual ~Resource() = default;
};

struct Domain : Resource {
  uint32_t number = 0;
};

struct Region : Resource {
  uint32_t lkey = 0;
  uint32_t rkey = 0;
  bool is_dma_buf = false;
  // Set if the kernel pages it.
  std::function<absl::Status(const void* address, size_t size, const PrefetchOptions&)> prefetch;
};

constexpr uint64_t RoundUpToPage(uint64_t value) {
  return (value + fw::kPageSize - 1) & ~uint64_t{fw::kPageSize - 1};
}

// The start and the end of the whole pages that hold a buffer.
inline std::pair<uintptr_t, uintptr_t> PagesAround(const void* address, size_t size) {
  const auto first = reinterpret_cast<uintptr_t>(address);
  return {first - first % fw::kPageSize, RoundUpToPage(first + size)};
}

// Zeroed pages for rings. The adapter knows them by a bus address, or through the kernel by a umem.
struct DmaMemory : Resource {
  uint8_t* bytes = nullptr;
  size_t size = 0;
  uint64_t iova = 0;
  std::optional<uint32_t> umem;
};

struct DeviceBlock : Resource {
  uint8_t* bytes = nullptr;
  size_t size = 0;
  uint64_t bar_offset = 0;  // Known only to a channel that owns its function.
  fw::AccessMode mode = fw::AccessMode::kDeviceMemory;  // Of its keys.
};

struct DoorbellPage : Resource {
  uint32_t index = 0;
  uint8_t* page = nullptr;
  uint8_t* send_register = nullptr;
  bool write_combining = false;
  std::string_view why_uncached;  // If write combining was wanted, and the cause is known.
};

// An object that a command has made, such as a CQ, a QP or a key.
struct FirmwareObject : Resource {
  virtual absl::Status Modify(Bytes input, MutableBytes output) = 0;
  virtual absl::Status Query(Bytes input, MutableBytes output) = 0;
  // Asks for these events about the object.
  virtual absl::Status Subscribe(std::span<const fw::EventType> types) = 0;
};

// What becomes of the frames that match. Its targets must outlive it.
struct FlowRule {
  struct Target {
    bool operator==(const Target&) const = default;

    const FirmwareObject* object = nullptr;
    uint32_t number = 0;
  };
  bool drops() const { return tir.object == nullptr && table.object == nullptr && !allows; }
  fw::FlowMatch whole_mask() const { return fw::Widened(mask, wide_mask); }
  fw::FlowMatch whole_value() const {
    return fw::Masked(fw::Widened(value, wide_value), whole_mask());
  }
  // A rule that matches every frame comes after all others of its priority.
  bool matches_all() const { return fw::CriteriaOf(whole_mask()) == 0; }

  fw::HeaderMatch value, mask;
  uint8_t priority = 0;
  uint32_t tag = 0;
  Target tir{}, counter{};
  bool is_for_kernel = false;  // Its frames go to the kernel's network device, if there is one.
  fw::FlowMatch wide_value{}, wide_mask{};  // What it matches besides outer headers.
  uint8_t table_type = fw::kNicReceiveTable;
  Target table{};       // Its frames go on to this one, which must have a level above 0.
  bool allows = false;  // A transmit rule's frames are sent.
  // Changes to the frame. Only a channel that owns its function takes them.
  Target rewrite{}, reformat{};
  bool decaps = false;
};

// An entry in the adapter's table of rates.
struct RateLimit : Resource {
  uint16_t index = 0;
};

class ControlChannel {
 public:
  template <class T>
  using Made = absl::StatusOr<std::unique_ptr<T>>;

  virtual ~ControlChannel() = default;

  // Execute and Create fail unless the firmware carried the command out.
  virtual absl::Status Execute(Bytes input, MutableBytes output) = 0;
  virtual Made<FirmwareObject> Create(Bytes input, MutableBytes output) = 0;

  virtual Made<Domain> AllocateDomain() = 0;
  virtual Made<Region> Register(const Domain& domain, const void* address, size_t size,
                                Access access) = 0;
  // As Register, but the region shares no pinned pages with another region, whose memory may since
  // have been replaced.
  virtual Made<Region> RegisterAnew(const Domain& domain, const void* address, size_t size,
                                    Access access) {
    return Register(domain, address, size, access);
  }
  virtual Made<Region> RegisterDmaBuf(const Domain& domain, const DmaBuf& range, Access access) = 0;
  // Registers an on-demand region, on a channel whose page faults go to the kernel. A null address
  // with SIZE_MAX stands for all of memory.
  virtual Made<Region> RegisterPaged(const Domain& /*domain*/, const void* /*address*/,
                                     size_t /*size*/, Access /*access*/) {
    return absl::UnimplementedError("no kernel serves this device's page faults");
  }
  virtual bool kernel_serves_faults() const { return false; }
  virtual bool can_resume_drained_qps() const { return true; }
  virtual Made<Region> RegisterNull(const Domain& domain) = 0;
  virtual Made<DeviceBlock> AllocateDeviceMemory(size_t size) = 0;
  virtual Made<Region> RegisterDeviceMemory(const Domain& domain, const DeviceBlock& block,
                                            size_t offset, size_t size, Access access) = 0;
  virtual Made<DmaMemory> AllocateDma(size_t size) = 0;
  virtual Made<DoorbellPage> AllocateDoorbell(bool write_combining) = 0;
  virtual Made<Resource> Steer(const FlowRule& rule) = 0;
  // Queues of one rate share an entry. The adapter must offer pacing.
  virtual Made<RateLimit> LimitRate(const fw::RateLimitContext& rate) = 0;
  // False if the adapter may still use memory whose object could not be destroyed.
  virtual bool MayReuseMemory() const = 0;

  // Fills in the PCI identity and the firmware's version.
  virtual void Identify(DeviceInfo& info) const = 0;
  virtual absl::StatusOr<PortInfo> QueryPort() = 0;
  // The station to which the kernel would send a RoCE peer's packets. Nothing if none can say.
  virtual std::optional<Mac> FindNextHop(const PortInfo& /*port*/, const Gid& /*peer*/) {
    return std::nullopt;
  }
  // Whether a write-combining mapping can be believed without a test.
  virtual bool write_combining_is_tested() const = 0;
  // One of the two clocks behind timestamps, as a completion would give it.
  virtual absl::StatusOr<uint64_t> ReadTimestamp(bool real_time) = 0;
  // Sets, steps or steers the real-time clock.
  virtual absl::Status AdjustClock(const fw::Mtutc& change) = 0;
  virtual uint32_t completion_eqn() const = 0;
  virtual DataPathObserver* observer() const = 0;

  // Passes events to `on_event`, which waiting for a command may do too.
  virtual absl::Status Progress() = 0;
  // Readable when Progress has something to do.
  virtual int event_fd() const = 0;
  virtual absl::Time Now() = 0;
  virtual bool has_own_calendar() const = 0;  // See PciFunction::has_own_calendar.
  // Returns early if event_fd or `wake_fd` is readable. `wake_fd` may be -1.
  virtual void WaitUntil(absl::Time deadline, int wake_fd) = 0;

  std::function<void(const fw::Eqe&)> on_event = [](const fw::Eqe&) {};
  // Called once, when the device has failed for good.
  std::function<void()> on_failure = [] {};
};

// The error that a reply carries, if any. It names the command, the status and what to try.
absl::Status CheckReply(Bytes input, Bytes output);

using fw::internal::CreatedNumber;

// A command with the list that follows it.
template <class Command>
std::vector<uint8_t> WithList(const Command& command, Bytes list) {
  std::vector<uint8_t> input(sizeof(command) + list.size());
  fw::Store(input.data(), command);
  std::ranges::copy(list, input.begin() + sizeof(command));
  return input;
}

inline Bytes ListBytes(const std::vector<uint64_t>& big_endian_entries) {
  return {reinterpret_cast<const uint8_t*>(big_endian_entries.data()),
          big_endian_entries.size() * sizeof(uint64_t)};
}

// The command's type picks the reply's. `channel` is anything with Execute.
template <class Channel, class Command>
absl::StatusOr<typename Command::Reply> Call(Channel& channel, const Command& command,
                                             Bytes list = {}) {
  typename Command::Reply reply;
  WICK_RETURN_IF_ERROR(channel.Execute(WithList(command, list), fw::AsMutableBytes(reply)));
  return reply;
}

template <class Channel, class Command>
absl::Status Run(Channel& channel, const Command& command, Bytes list = {}) {
  return Call(channel, command, list).status();
}

// Gives the item that follows the reply, which takes up `room` bytes.
template <class Item, class Channel, class Command>
absl::StatusOr<Item> CallForItem(Channel& channel, const Command& command, Bytes list = {},
                                 size_t room = sizeof(Item)) {
  std::vector<uint8_t> output(sizeof(typename Command::Reply) + room);
  WICK_RETURN_IF_ERROR(channel.Execute(WithList(command, list), output));
  return fw::Load<Item>(&output[sizeof(typename Command::Reply)]);
}

template <class Page, class Channel>
absl::StatusOr<Page> QueryCaps(Channel& channel, fw::CapabilityType type, bool current = true) {
  return CallForItem<Page>(channel,
                           fw::QueryHcaCap().set_op_mod(fw::CapabilityOpMod(type, current)), {},
                           fw::kCapabilityPageBytes);
}

absl::Status CheckOffered(bool is_offered, std::string_view feature);

// Fails, naming both, unless a capability has at least the value that a feature needs.
absl::Status CheckCapability(std::string_view name, uint64_t value, uint64_t least,
                             std::string_view feature);
#define WICK_CHECK_CAPABILITY(page, name, least, feature) \
  WICK_RETURN_IF_ERROR(::wick::internal::CheckCapability(#name, (page).name(), least, feature))
// Fails unless a requested size lies in a range.
absl::Status CheckRange(std::string_view name, uint64_t value, uint64_t low, uint64_t high);
// The error of a work request that the adapter failed or flushed.
absl::Status CompletionError(fw::Syndrome syndrome, fw::VendorSyndrome vendor_syndrome);
// Prefixes an error's message.
absl::Status Annotate(const absl::Status& status, std::string_view context);
void Warn(const DeviceOptions& options, std::string_view warning);
// Reports a stage of start-up, or names it in the error.
absl::Status FinishStage(const DeviceOptions& options, std::string_view stage,
                         const absl::Status& status);

}  // namespace wick::internal
