// Start-up and teardown, in the order that the firmware demands.
#include <linux/pci_regs.h>

#include "absl/strings/str_format.h"
#include "wick/internal/channel/adapter_models.h"
#include "wick/internal/channel/pci_channel.h"
#include "wick/internal/channel/remote_function.h"

namespace wick::internal {
namespace {

constexpr absl::Duration kQueueTimeout = absl::Seconds(2);
constexpr absl::Duration kReclaimTimeout = absl::Seconds(5);
constexpr absl::Duration kFastTeardownTimeout = absl::Seconds(3);
constexpr absl::Duration kPollInterval = absl::Milliseconds(2);
// Linux's limit on the QPs of a ConnectX, whose firmware takes host memory for each. An adapter
// that Wick does not know gets all that it offers.
constexpr uint8_t kMostLogQps = 18;
// The logarithm of an event queue's length. An overrun is fatal, so a very short queue will not do.
constexpr uint8_t kMostLogEvents = 12, kLeastLogEvents = 8;

// The init segment's own figure for a time-out, if it gives one.
absl::Duration AdvertisedTimeout(PciFunction& function, uint32_t offset, absl::Duration otherwise) {
  const uint32_t word = function.ReadRegister(offset);
  const absl::Duration units[] = {absl::Milliseconds(1), absl::Seconds(1), absl::Minutes(1),
                                  absl::Hours(1)};
  return word == 0 ? otherwise : std::max(otherwise, (word & 0xfffff) * units[word >> 29 & 3]);
}

// Keeps only the fields that Wick's layout knows. Later firmware offers a second kind of page fault
// in the paging capabilities, which must stay off.
template <class Layout>
Layout KnownPart(Bytes page) {
  Layout known;
  for (const fw::Field& field : Layout::kFields) {
    for (uint32_t bit = field.first_bit; bit < field.first_bit + field.width; ++bit) {
      fw::AsMutableBytes(known)[bit / 8] |= page[bit / 8] & 0x80 >> bit % 8;
    }
  }
  return known;
}

absl::Status SetCaps(ControlChannel& channel, fw::CapabilityType type, Bytes page) {
  std::vector<uint8_t> padded(fw::kCapabilityPageBytes);
  std::ranges::copy(page, padded.begin());
  return Run(channel, fw::SetHcaCap().set_op_mod(fw::CapabilityOpMod(type, false)), padded);
}

uint32_t LogEvents(const fw::GeneralCaps& caps) {
  return std::min(caps.log_max_eq_sz(), kMostLogEvents);
}

// Until sw_r_roce_src_udp_port is on, the adapter picks each path's UDP source port by itself.
absl::Status TakeOverSourcePorts(ControlChannel& channel) {
  constexpr auto kRoce = fw::CapabilityType::kRoce;
  WICK_ASSIGN_OR_RETURN(const auto maximum, QueryCaps<fw::RoceCaps>(channel, kRoce, false));
  WICK_ASSIGN_OR_RETURN(auto current, QueryCaps<fw::RoceCaps>(channel, kRoce));
  if (current.sw_r_roce_src_udp_port() || !maximum.sw_r_roce_src_udp_port())
    return absl::OkStatus();
  return SetCaps(channel, kRoce, fw::AsBytes(current.set_sw_r_roce_src_udp_port(true)));
}

}  // namespace

absl::Status PciChannel::Boot() {
  const std::pair<const char*, std::function<absl::Status()>> stages[] = {
      {"PCI function", [&] { return CheckFunction(); }},
      {"firmware ready", [&] { return AwaitFirmware(options_.boot_timeout); }},
      {"command queue", [&] { return StartCommands(); }},
      {"enable", [&] { return Enable(); }},
      {"boot pages", [&] { return pages_.GiveForStage(fw::kBootPages); }},
      {"capabilities", [&] { return SetCapabilities(); }},
      {"init pages", [&] { return pages_.GiveForStage(fw::kInitPages); }},
      {"initialise", [&] { return Initialize(); }},
      {"event queues", [&] { return CreateEventQueues(); }},
      {"port set-up",
       [&] { return port_.BringUp(*this, caps_, FindModel(pci_ids_ >> 16).virtual_function); }},
  };
  for (const auto& [name, run] : stages) {
    const absl::Status outcome = run();
    // A stage that has lost its function may have read all ones, and blamed something else.
    absl::Status status = FailureOf(*function_);
    status.Update(outcome);
    WICK_RETURN_IF_ERROR(FinishStage(options_, name, status));
  }
  return absl::OkStatus();
}

void PciChannel::SetBusMaster(bool on) {
  // The upper half is the status register, where writing a one would clear a bit.
  const uint32_t command = function_->ReadConfig(PCI_COMMAND) & 0xffff & ~PCI_COMMAND_MASTER;
  function_->WriteConfig(PCI_COMMAND, command | PCI_COMMAND_MEMORY | (on ? PCI_COMMAND_MASTER : 0));
}

absl::Status PciChannel::CheckFunction() {
  pci_ids_ = function_->ReadConfig(PCI_VENDOR_ID);
  if (pci_ids_ == ~0U) return health_.Check();
  if (!FindModel(pci_ids_ >> 16).known) {
    Warn(options_, absl::StrFormat("device id %#06x is not one that Wick knows; trying it as an "
                                   "mlx5 adapter",
                                   pci_ids_ >> 16));
  }
  touched_ = true;
  SetBusMaster(true);
  return absl::OkStatus();
}

absl::Status PciChannel::AwaitFirmware(absl::Duration timeout) {
  const absl::Time deadline = Now() + timeout;
  while (ReadAs<fw::Initializing>(*function_, fw::reg::kInitializing).busy()) {
    WICK_RETURN_IF_ERROR(Fail(health_.CheckIfDue()));
    if (Now() >= deadline) {
      return absl::DeadlineExceededError(absl::StrFormat(
          "the firmware is still initialising after %s; power-cycle the host, and check the "
          "firmware with 'mstflint -d ADDRESS verify'",
          absl::FormatDuration(timeout)));
    }
    WaitUntil(Now() + kPollInterval, -1);
  }
  return absl::OkStatus();
}

absl::Status PciChannel::StartCommands() {
  const auto version = ReadAs<fw::FirmwareRevision>(*function_, fw::reg::kFirmwareRevision);
  const auto interface = ReadAs<fw::InterfaceRevision>(*function_, fw::reg::kInterfaceRevision);
  if (interface.command_interface() != fw::kCommandInterfaceRevision) {
    return absl::UnimplementedError(absl::StrFormat(
        "the command interface is revision %d, and Wick speaks only 5 (ConnectX-4 and later)",
        interface.command_interface()));
  }
  firmware_version_ =
      absl::StrFormat("%d.%d.%04d", version.major(), version.minor(), interface.subminor());
  command_timeout_ = AdvertisedTimeout(*function_, fw::reg::kCommandTimeout, command_timeout_);
  WICK_RETURN_IF_ERROR(commands_.Start());
  return AwaitFirmware(AdvertisedTimeout(*function_, fw::reg::kInitTimeout, kQueueTimeout));
}

absl::Status PciChannel::Enable() {
  WICK_RETURN_IF_ERROR(Run(*this, fw::EnableHca()));
  phase_ = Phase::kEnabled;
  health_.WatchCounter();
  WICK_ASSIGN_OR_RETURN(const auto issi, Call(*this, fw::QueryIssi()));
  if ((issi.supported_issi_dw0() & 1 << 1) == 0) {
    return absl::UnimplementedError("the firmware does not offer ISSI 1; update it");
  }
  return Run(*this, fw::SetIssi().set_current_issi(1));
}

absl::Status PciChannel::SetCapabilities() {
  using fw::CapabilityType;
  if (!FindModel(pci_ids_ >> 16).virtual_function) {
    const absl::Status status =
        CallForItem<fw::HostEndianness>(
            *this, fw::AccessRegister().set_register_id(fw::RegisterId::kHostEndianness),
            fw::AsBytes(fw::HostEndianness()))
            .status();
    // An unknown id may be a virtual function, which has no such register.
    if (!absl::IsInvalidArgument(status)) WICK_RETURN_IF_ERROR(status);
  }
  // The whole page is copied, so that fields that Wick does not know keep their values.
  using Page = fw::ByteArray<fw::kCapabilityPageBytes>;
  WICK_ASSIGN_OR_RETURN(const auto maximum,
                        QueryCaps<fw::GeneralCaps>(*this, CapabilityType::kGeneral, false));
  WICK_ASSIGN_OR_RETURN(Page page, QueryCaps<Page>(*this, CapabilityType::kGeneral));
  fw::Store(page.data(), fw::Load<fw::GeneralCaps>(page.data())
                             .set_cmdif_checksum(0)
                             .set_log_uar_page_sz(0)
                             .set_pkey_table_size(0)
                             .set_dct(maximum.dct())
                             .set_log_max_qp(FindModel(pci_ids_ >> 16).known
                                                 ? std::min(maximum.log_max_qp(), kMostLogQps)
                                                 : maximum.log_max_qp()));
  WICK_RETURN_IF_ERROR(SetCaps(*this, CapabilityType::kGeneral, page));
  if (fw::Load<fw::GeneralCaps>(page.data()).roce())
    WICK_RETURN_IF_ERROR(TakeOverSourcePorts(*this));
  if (maximum.pg()) {
    // Faults on SRQs, XRC and DC are off until they are asked for.
    WICK_ASSIGN_OR_RETURN(const auto paging,
                          QueryCaps<Page>(*this, CapabilityType::kOnDemandPaging, false));
    WICK_RETURN_IF_ERROR(SetCaps(*this, CapabilityType::kOnDemandPaging,
                                 fw::AsBytes(KnownPart<fw::PagingCaps>(paging))));
  }
  if (!maximum.atomic()) return absl::OkStatus();
  WICK_ASSIGN_OR_RETURN(const auto atomic,
                        QueryCaps<fw::AtomicCaps>(*this, CapabilityType::kAtomic));
  if (!atomic.host_order_supported()) return absl::OkStatus();
  return SetCaps(*this, CapabilityType::kAtomic,
                 fw::AsBytes(fw::AtomicCaps().set_result_in_host_order(1)));
}

absl::Status PciChannel::Initialize() {
  WICK_RETURN_IF_ERROR(Run(*this, fw::InitHca()));
  phase_ = Phase::kRunning;
  WICK_ASSIGN_OR_RETURN(caps_, QueryCaps<fw::GeneralCaps>(*this, fw::CapabilityType::kGeneral));
  return absl::OkStatus();
}

// Asks only for the events that Linux asks the same firmware for, since any other might be refused.
absl::StatusOr<uint64_t> PciChannel::ChooseEvents() {
  using enum fw::EventType;
  uint64_t mask = options_.established_events ? fw::EventBit(kCommunicationEstablished) : 0;
  for (const auto type :
       {kPageRequest, kPortChange, kCqError, kQpFatal, kQpInvalidRequest, kQpAccessError, kSrqError,
        kLastWqeReached, kSrqLimit, kSendQueueDrained}) {
    mask |= fw::EventBit(type);
  }
  if (!caps_.dct()) return mask;
  mask |= fw::EventBit(kDctDrained);
  if (!caps_.event_cap()) return mask;
  WICK_ASSIGN_OR_RETURN(const auto listed,
                        QueryCaps<fw::EventCaps>(*this, fw::CapabilityType::kEvents));
  return mask | (listed.object_events() & fw::EventBit(kDctKeyViolation));
}

absl::Status PciChannel::CreateEventQueues() {
  WICK_CHECK_CAPABILITY(caps_, log_max_eq_sz, kLeastLogEvents, "long enough event queues");
  WICK_ASSIGN_OR_RETURN(const uint64_t mask, ChooseEvents());
  WICK_ASSIGN_OR_RETURN(event_page_, AllocateDoorbell(false));
  // The asynchronous queue comes first, since any command from now on may ask for pages through it.
  const auto create = [&](uint64_t events) {
    return EventQueue::Create(*this, *event_page_, LogEvents(caps_), events);
  };
  // Linux does without this event, which tells of a failure before the health check would.
  auto queue = create(mask | fw::EventBit(fw::EventType::kInternalError));
  if (absl::IsInvalidArgument(queue.status())) queue = create(mask);
  WICK_ASSIGN_OR_RETURN(async_queue_, std::move(queue));
  WICK_ASSIGN_OR_RETURN(completion_queue_, create(0));
  return absl::OkStatus();
}

absl::Status PciChannel::ListenForPageFaults() {
  if (fault_queue_) return absl::OkStatus();
  WICK_ASSIGN_OR_RETURN(fault_queue_, EventQueue::Create(*this, *event_page_, LogEvents(caps_),
                                                         fw::EventBit(fw::EventType::kPageFault)));
  return absl::OkStatus();
}

absl::Status PciChannel::TearDown() {
  if (phase_ == Phase::kRunning) {
    WICK_RETURN_IF_ERROR(Progress());
    umr_.reset();
    fault_queue_.reset();
    completion_queue_.reset();
    async_queue_.reset();
    page_requests_.clear();
    event_page_.reset();
    if (destroy_failed_) return absl::InternalError("the event queues could not be destroyed");
    WICK_RETURN_IF_ERROR(Run(*this, fw::TeardownHca().set_profile(fw::kGracefulTeardown)));
  }
  for (absl::Time progress = Now(); pages_.lent() > 0;) {
    WICK_ASSIGN_OR_RETURN(const size_t taken, pages_.Take(0, pages_.lent()));
    if (taken > 0) {
      progress = Now();
    } else if (Now() - progress > kReclaimTimeout) {
      return absl::DeadlineExceededError(
          absl::StrFormat("the firmware kept %d pages", pages_.lent()));
    } else {
      WaitUntil(Now() + kPollInterval, -1);
    }
  }
  return Run(*this, fw::DisableHca());
}

// Stops the firmware without destroying anything or taking its pages back.
bool PciChannel::TearDownFast() {
  if (phase_ != Phase::kRunning || !caps_.fast_teardown() || !failure_.ok()) return false;
  command_timeout_ = kFastTeardownTimeout;
  const auto reply = Call(*this, fw::TeardownHca().set_profile(fw::kFastTeardown));
  if (!reply.ok() || reply->state()) return false;
  const auto read = [this] {
    return ReadAs<fw::CommandQueueLow>(*function_, fw::reg::kCommandQueueLow);
  };
  const auto disable =
      fw::CommandQueueLow().set_page(read().page()).set_state(fw::InterfaceState::kDisabled);
  function_->WriteRegister(fw::reg::kCommandQueueLow, fw::Be32(disable.w[0]));
  for (const absl::Time deadline = Now() + kFastTeardownTimeout; Now() < deadline;) {
    if (read().state() == fw::InterfaceState::kDisabled) return true;
    WaitUntil(Now() + kPollInterval, -1);
  }
  return false;
}

// Memory is unmapped only once the device is known to have stopped. Failing that, it stays until
// the function has been closed.
PciChannel::~PciChannel() {
  if (!touched_) return;
  bool stopped = false;
  if (phase_ != Phase::kOff && failure_.ok() && !destroy_failed_ && !commands_.ever_abandoned()) {
    const absl::Status status = TearDown();
    if (!status.ok()) Warn(options_, "teardown failed: " + std::string(status.message()));
    stopped = status.ok();
  }
  closing_ = true;
  stopped = stopped || TearDownFast() || function_->Reset().ok();
  SetBusMaster(false);
  device_stopped_ = stopped;
}

}  // namespace wick::internal
