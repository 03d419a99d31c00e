#include "wick/emu/adapter.h"

#include "card/embedded_switch.h"
#include "ethernet/nic.h"
#include "firmware/init_segment.h"
#include "monitor/monitor.h"
#include "pci/vendor_gateway.h"
#include "transport/doorbells.h"
#include "wick/internet.h"

namespace wick::emu {
namespace internal {

// All that a reset throws away.
struct Function {
  Function(internal::Core& core, internal::Vport& vport)
      : engine(core, vport), doorbells(engine), firmware(engine), init_segment(firmware) {
    // A monitor takes doorbells and completions off their quick ways, as observing needs too.
    if (core.config.options.check || core.config.options.trace || core.dma.is_observed()) {
      monitor.emplace(engine);
    }
  }

  internal::Engine engine;
  internal::Doorbells doorbells;
  internal::Firmware firmware;
  internal::InitSegment init_segment;
  std::optional<internal::Monitor> monitor;
  internal::VendorGateway gateway;
};

}  // namespace internal

namespace {

using internal::ConfigSpace;
using internal::Function;
using internal::VendorGateway;

constexpr uint64_t kFirstUarOffset = uint64_t{Adapter::kFirstUar} * fw::kPageSize;

bool IsMsix(uint64_t offset) {
  return offset >= ConfigSpace::kMsixTable && offset < ConfigSpace::kMsixEnd;
}

}  // namespace

struct Adapter::Parts {
  Parts(AdapterConfig config, Bus& bus, Link& link)
      : host_link(link),
        core(std::move(config), bus),
        port(core.virtual_function != nullptr ? core.virtual_function->port : core.physical_port()),
        reporting_link(ThroughSwitch(link), core.dma),
        vport(core, port, core.config.options.transactions ? reporting_link : ThroughSwitch(link)),
        function(std::in_place, core, vport) {
    port.on_change = [this](fw::PortChange change) {
      function->engine.objects.events.Raise(fw::Eqe()
                                                .set_type(fw::EventType::kPortChange)
                                                .set_sub_type(static_cast<uint8_t>(change))
                                                .set_port(fw::kOwnPort));
    };
    port.on_news = [this] { FollowPort(); };
    vport.on_wake = [this] { Awake(); };
    port.take = [this](const Packet& packet) { function->engine.demultiplexer.ReceiveOwn(packet); };
    if (core.virtual_function == nullptr) return;
    core.virtual_function->on_change = [this] { FollowSwitch(); };
    FollowSwitch();
  }

  ~Parts() {
    port.on_change = nullptr;
    port.on_news = nullptr;
    if (core.virtual_function != nullptr) core.virtual_function->on_change = [] {};
  }

  Link& ThroughSwitch(Link& link) {
    const internal::EmbeddedSwitch* embedded = core.physical_port().embedded_switch;
    if (embedded == nullptr) return link;
    return switched_link ? *switched_link
                         : switched_link.emplace(*embedded, core.virtual_function, link);
  }
  // Whatever reads the clock or sets a timer comes through here first.
  Parts& Awake() {
    if (vport.is_asleep()) {
      vport.SetAsleep(false);
      ChooseDoorbellWay();
      core.SetClock(host_link.OnWake());
    }
    return *this;
  }
  void ChooseDoorbellWay() {
    rings_directly = decodes && core.monitor == nullptr && !vport.is_asleep();
    sends_at_once = rings_directly && !core.strict();
  }
  void FollowPort();
  void FollowSwitch();
  void Restart();
  bool is_gone() const { return vanished || is_absent; }

  void WriteRegisters(uint64_t offset, Bytes bytes);
  void WriteSlowly(uint64_t offset, Bytes bytes);
  void WriteDeviceMemory(uint64_t offset, Bytes bytes);

  void Strike(const DeviceFault& fault, bool is_over);
  void UpdateBusState() {
    decodes = !is_gone() && core.pci.memory_enabled();
    ChooseDoorbellWay();
    core.dma.set_enabled(!is_gone() && !dma_broken && core.pci.bus_master());
  }

  Link& host_link;
  internal::Core core;
  internal::Port& port;
  std::optional<internal::SwitchedLink> switched_link;
  internal::ReportingLink reporting_link;
  internal::Vport vport;
  std::optional<Function> function;
  bool decodes = false;
  bool rings_directly = false;
  bool sends_at_once = false;
  bool vanished = false;  // For good, by a fault.
  bool is_absent = false;
  bool dma_broken = false;
  bool never_boots = false;
};

Adapter::Adapter(AdapterConfig config, Bus& bus, Link& link)
    : parts_(std::make_unique<Parts>(std::move(config), bus, link)) {}

Adapter::~Adapter() = default;

uint32_t Adapter::ConfigRead(uint32_t offset, uint32_t size) {
  if (parts_->Awake().is_gone()) return ~0U;
  const Function& function = *parts_->function;
  return VendorGateway::Decodes(offset) ? function.gateway.Read(function.firmware, offset, size)
                                        : parts_->core.pci.Read(offset, size);
}

void Adapter::ConfigWrite(uint32_t offset, uint32_t size, uint32_t value) {
  if (parts_->Awake().is_gone()) return;
  if (VendorGateway::Decodes(offset)) {
    return parts_->function->gateway.Write(parts_->function->firmware, offset, size, value);
  }
  if (parts_->core.pci.Write(offset, size, value)) Reset();
  if (internal::EmbeddedSwitch* embedded = parts_->port.embedded_switch) {
    embedded->SetCount(parts_->core.pci.virtual_functions());
  }
  parts_->UpdateBusState();
}

uint64_t Adapter::bar_address() const { return parts_->core.pci.bar_address(); }

uint8_t* Adapter::DeviceMemoryAt(uint64_t bar_offset, uint64_t size) {
  const auto* block = parts_->function->engine.objects.device_memory.Find(bar_offset, size);
  return block != nullptr ? block->bytes + (bar_offset - block->start) : nullptr;
}

void Adapter::PlaceDeviceMemory(uint64_t bar_offset, uint8_t* bytes) {
  if (auto* block = parts_->function->engine.objects.device_memory.Find(bar_offset, 1)) {
    block->bytes = std::copy_n(block->bytes, block->size, bytes) - block->size;
  }
}

void Adapter::BarRead(uint64_t offset, MutableBytes bytes) {
  parts_->Awake();
  if (const uint8_t* memory = parts_->decodes ? DeviceMemoryAt(offset, bytes.size()) : nullptr) {
    std::copy_n(memory, bytes.size(), bytes.begin());
    return;
  }
  if (parts_->decodes && bytes.size() == 1 &&
      parts_->function->engine.objects.device_memory.TestAndSet(offset, bytes[0])) {
    return;
  }
  for (size_t done = 0; done < bytes.size();) {
    const auto at = static_cast<uint32_t>((offset + done) & ~uint64_t{3});
    uint32_t word = ~0U;
    if (parts_->decodes && offset + done < kBarBytes) {
      word = IsMsix(at) ? parts_->core.pci.ReadMsix(at)
                        : fw::Be32(parts_->function->init_segment.Read(at));
    }
    const size_t skip = (offset + done) % 4;
    const size_t size = std::min(4 - skip, bytes.size() - done);
    std::memcpy(&bytes[done], &fw::AsBytes(word)[skip], size);
    done += size;
  }
}

void Adapter::BarWrite(uint64_t offset, Bytes bytes) {
  if (!parts_->rings_directly || offset >= kDeviceMemoryStart || offset < kFirstUarOffset)
      [[unlikely]]
    return parts_->WriteSlowly(offset, bytes);
  if (!parts_->core.halted()) parts_->function->doorbells.Write(offset, bytes);
}

WICK_FLAT bool Adapter::SendAtOnce(uint64_t offset, Bytes bytes) {
  return bytes.size() == fw::kBlockBytes && parts_->sends_at_once && !parts_->core.halted() &&
         parts_->function->doorbells.SendAtOnce(offset, bytes.data());
}

WICK_APART void Adapter::Parts::WriteSlowly(uint64_t offset, Bytes bytes) {
  Awake();
  if (!decodes || offset >= kBarBytes) return;
  if (offset >= kDeviceMemoryStart) return WriteDeviceMemory(offset, bytes);
  if (offset < kFirstUarOffset) return WriteRegisters(offset, bytes);
  if (core.halted()) return;
  if (core.monitor != nullptr) core.monitor->BeforeDoorbell(offset, bytes);
  function->doorbells.Write(offset, bytes);
}

void Adapter::Parts::WriteDeviceMemory(uint64_t offset, Bytes bytes) {
  internal::DeviceMemory& memory = function->engine.objects.device_memory;
  if (const auto* block = memory.Find(offset, bytes.size())) {
    std::ranges::copy(bytes, block->bytes + (offset - block->start));
  } else if (bytes.size() != 1 || !memory.Increment(offset, bytes[0])) {
    core.Violation({"device memory"},
                   "%d bytes came at %#x, where none is allocated, or a window takes no such write",
                   bytes.size(), offset);
  }
}

WICK_APART void Adapter::Parts::WriteRegisters(uint64_t offset, Bytes bytes) {
  if (offset % 4 != 0 || bytes.size() % 4 != 0 || (bytes.size() != 4 && !IsMsix(offset))) {
    core.Violation({"init segment"},
                   "%d bytes came at %#x; registers take single dwords, so they must "
                   "not be mapped write-combining",
                   bytes.size(), offset);
    return;
  }
  for (size_t done = 0; done < bytes.size(); done += 4) {
    const auto at = static_cast<uint32_t>(offset + done);
    const auto word = fw::Load<uint32_t>(&bytes[done]);
    IsMsix(at) ? core.pci.WriteMsix(at, word) : function->init_segment.Write(at, fw::Be32(word));
  }
}

bool Adapter::awaits_blueflame_piece() const { return parts_->function->doorbells.awaits_piece(); }

void Adapter::Reset() {
  if (parts_->is_gone()) return;
  parts_->core.pci.Reset();
  parts_->Restart();
}

// Config space stays as it was, as after the slot's firmware has set a card up again.
void Adapter::SetPresent(bool is_present) {
  if (std::exchange(parts_->is_absent, !is_present) == is_present) parts_->Restart();
}

void Adapter::Parts::Restart() {
  Awake();
  dma_broken = false;
  UpdateBusState();
  if (core.virtual_function == nullptr) core.card().OnFunctionGone(core.config.port);
  port.Reset();
  vport.Reset();
  vport.link().OnTakesFrames(false);
  core.Restart();
  core.counters.firmware_pages = 0;
  function.emplace(core, vport);
  if (never_boots) function->init_segment.NeverFinishInitializing();
}

void Adapter::Parts::FollowPort() {
  vport.ChooseWayIn();
  // The first function's queues may send by this port, or may have until now.
  if (core.card().port_count() > 1) core.card().port(0).OutdateRoutes();
  if (port.embedded_switch != nullptr) port.embedded_switch->FollowUplink();
}

void Adapter::Parts::FollowSwitch() {
  is_absent = !core.virtual_function->is_present;
  if (!core.virtual_function->is_enabled) Restart();
}

void Adapter::ForgetTranslations() { parts_->core.dma.Forget(); }

void Adapter::OnUnmap(uint64_t address, uint64_t size) {
  ForgetTranslations();
  internal::Firmware& firmware = parts_->Awake().function->firmware;
  firmware.pages.OnUnmap(address, size);
  for (auto& [function, pages] : firmware.pages_of_functions) pages.OnUnmap(address, size);
}

WICK_FLAT void Adapter::Receive(const Packet& packet) {
  parts_->function->engine.demultiplexer.Receive(packet);
}

void Adapter::CountBadFrame() { ++parts_->core.counters.bad_frames; }

std::vector<std::pair<uint32_t, uint32_t>> Adapter::FindFullQueues(Bytes frame) const {
  std::vector<std::pair<uint32_t, uint32_t>> full;
  internal::Nic* nic = parts_->Awake().function->firmware.nic;
  if (nic == nullptr || parts_->port.state() != fw::PortState::kActive ||
      frame.size() < wick::internal::kShortestFrame) {
    return full;
  }
  for (const internal::RawReceiveQueue* queue : nic->QueuesFor(frame)) {
    if (queue->is_full()) full.emplace_back(queue->number, queue->Query().wq().hw_counter());
  }
  return full;
}

bool Adapter::Transmit(uint32_t turns) {
  return parts_->function->engine.scheduler.Transmit(turns);
}

void Adapter::HoldSender(uint32_t way) { parts_->function->engine.scheduler.HoldSender(way); }
void Adapter::ReleaseSenders(uint32_t way) {
  parts_->Awake().function->engine.scheduler.ReleaseSenders(way);
}

bool Adapter::LimitRate(uint32_t qpn, uint64_t bits_per_second) {
  internal::Engine& engine = parts_->Awake().function->engine;
  internal::Qp* qp = engine.objects.qps.Find(qpn);
  if (qp != nullptr) engine.scheduler.LimitRate(*qp, bits_per_second);
  return qp != nullptr;
}

void Adapter::RestartWork() {
  parts_->Awake().core.dma.EndPeeking();
  ForgetTranslations();
  parts_->function->engine.RestartWork();
}

void Adapter::Redeem(const internal::AckPromise& promise,
                     const std::function<bool(const Packet&)>& is_to_the_dead) {
  internal::Qp* qp = parts_->Awake().function->engine.objects.qps.Find(promise.requester_qpn());
  if (qp == nullptr || !qp->is_reliable() || parts_->core.halted()) return;
  const bool is_dc = qp->wire_service == Service::kDc;
  if (!promise.IsOn(is_dc ? qp->dc_header.initiator_id() : qp->context.remote_qpn())) return;
  if (const std::optional<Packet> probe = qp->ProbeOfPeer(); probe && is_to_the_dead(*probe)) {
    TransportHeaders ack;
    ack.bth = qp->StartBth(qp->wire_service, Operation::kAck, promise.psn());
    ack.dc = qp->dc_header;
    ack.syndrome = aeth::kNoCredits;
    qp->requester.OnResponse(*probe, ack);
  }
}

bool Adapter::IsManagementQpFull() const {
  internal::Qp* qp = parts_->function->engine.objects.management_qps[1];
  return qp != nullptr && qp->can_receive() && qp->own_receives &&
         qp->own_receives->Available() == 0;
}

void Adapter::LoseFabric() {
  parts_->Awake().port.SwitchOn(false);
  parts_->function->engine.objects.qps.ForEach([](internal::Qp& qp) { qp.Fail(); });
}

void Adapter::SetClock(Time now) { parts_->Awake().core.SetClock(now); }

// The functions of one card change each other's state without passing through here.
bool Adapter::Sleep() {
  Parts& parts = *parts_;
  if (parts.core.monitor != nullptr || parts.function->engine.needs_sweeps() ||
      parts.core.card().port_count() > 1 || parts.switched_link) {
    return false;
  }
  parts.vport.SetAsleep(true);
  parts.ChooseDoorbellWay();
  return true;
}

bool Adapter::is_asleep() const { return parts_->vport.is_asleep(); }

void Adapter::ConfigurePort(uint16_t lid, uint16_t manager_lid, fw::PortState state) {
  parts_->Awake().port.Configure(lid, manager_lid, state);
}

void Adapter::AttachPort(internal::Attachment& attachment) {
  parts_->Awake().port.Attach(attachment);
}
void Adapter::AttachCable(internal::PhysicalLayer& cable) {
  parts_->Awake().port.AttachCable(cable);
}
void Adapter::SetLineRate(double bits_per_second) { parts_->port.line_rate = bits_per_second; }
void Adapter::SyncPort() { parts_->Awake().port.Sync(); }
void Adapter::ChangeCable(const CableChange& change) { parts_->Awake().port.ChangeCable(change); }
CableCounters Adapter::cable_counters() const { return parts_->port.cable().counters(); }

Mac Adapter::mac() const { return parts_->port.mac(); }

std::optional<Mac> Adapter::FindMac(const Gid& address) const {
  const fw::RoceAddress* found = parts_->vport.FindRoceAddress(address);
  return found != nullptr ? std::optional(found->source_mac()) : std::nullopt;
}

void Adapter::AdvanceTo(Time now) {
  parts_->Awake().core.AdvanceTo(now);
  parts_->port.AdvanceTo(parts_->core.now);
  parts_->function->engine.SweepFailedQps();
  if (parts_->core.monitor != nullptr) parts_->core.monitor->Flush(/*all=*/false);
}

Time Adapter::NextDeadline() {
  return std::min(parts_->core.timers.NextDeadline(), parts_->port.NextDeadline());
}

size_t Adapter::Inject(const DeviceFault& fault) {
  parts_->Awake();
  return parts_->core.faults.Add(fault, parts_->core.now,
                                 std::bind_front(&Parts::Strike, parts_.get(), fault));
}

void Adapter::RestartFaults(Time start) { parts_->Awake().core.faults.Restart(start); }
void Adapter::ClearFaults() { parts_->Awake().core.faults.Clear(); }
uint64_t Adapter::times_fired(size_t fault) const { return parts_->core.faults.times_fired(fault); }

void Adapter::FlushTrace() {
  if (parts_->core.monitor != nullptr) parts_->core.monitor->Flush(/*all=*/true);
}

void Adapter::Parts::Strike(const DeviceFault& fault, bool is_over) {
  using enum DeviceFault::Kind;
  switch (fault.kind) {
    case kFailCommand:
    case kHangCommand:
    case kLateCommand: break;  // The command queue looks these up for itself.
    case kFlapLink: port.PullCable(!is_over); break;
    case kStallHealth: core.Halt(fw::HealthSyndrome::kNone); break;
    case kTripHealth:
      function->engine.objects.events.Raise(fw::EventType::kInternalError, 0);
      core.Halt(fw::HealthSyndrome::kFirmwareError);
      break;
    case kVanish:
      vanished = true;
      core.Halt(fw::HealthSyndrome::kNone);
      break;
    case kDmaFault:
      // The firmware keeps its contexts in host pages, so it is the first to notice.
      dma_broken = true;
      core.Halt(fw::HealthSyndrome::kPageFetch);
      break;
    case kRefuseFastTeardown: function->firmware.refuse_fast_teardown = true; break;
    case kStuckInitializing:
      never_boots = true;
      function->init_segment.NeverFinishInitializing();
      break;
  }
  UpdateBusState();
}

Adapter::Traffic Adapter::traffic() const {
  const auto &sent = parts_->vport.counters.sent, &received = parts_->vport.counters.received;
  return {sent[0].packets + sent[1].packets, sent[0].octets + sent[1].octets,
          received[0].packets + received[1].packets, received[0].octets + received[1].octets};
}

AdapterCounters Adapter::counters() const {
  AdapterCounters counters = parts_->core.counters;
  counters.packets_sent = traffic().packets_sent;
  counters.packets_received = traffic().packets_received;
  const internal::Engine& engine = parts_->function->engine;
  counters.qps = engine.objects.qps.size() -
                 std::ranges::count_if(engine.objects.management_qps, std::identity());
  return counters;
}

}  // namespace wick::emu
