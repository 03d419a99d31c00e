#include "wick/internal/channel/pci_channel.h"

#include <sys/eventfd.h>

#include "wick/fw/decode.h"
#include "wick/internal/channel/timestamps.h"

namespace wick::internal {
namespace {

// A kind of Resource with what stands behind it: pinned memory, or an object on the adapter.
template <class Base>
struct Backed : Base {
  std::unique_ptr<DmaSpace::Lease> lease;
  std::unique_ptr<FirmwareObject> object;
};

}  // namespace

class PciChannel::Object final : public FirmwareObject {
 public:
  Object(PciChannel& channel, uint16_t creator, Bytes destroy)
      : channel_(channel), creator_(creator), destroy_(destroy.begin(), destroy.end()) {
    channel_.quotas_.OnCreated(creator_);
  }
  ~Object() override {
    channel_.Destroy(destroy_);
    channel_.quotas_.OnDestroyed(creator_);
  }

  absl::Status Modify(Bytes in, MutableBytes out) override { return channel_.Execute(in, out); }
  absl::Status Query(Bytes in, MutableBytes out) override { return channel_.Execute(in, out); }
  // The asynchronous queue gets every object's events.
  absl::Status Subscribe(std::span<const fw::EventType>) override { return absl::OkStatus(); }

 private:
  PciChannel& channel_;
  uint16_t creator_;
  std::vector<uint8_t> destroy_;
};

PciChannel::PciChannel(std::unique_ptr<PciFunction> function, DeviceOptions options)
    : options_(std::move(options)),
      command_timeout_(options_.command_timeout),
      function_(std::move(function)),
      dma_(
          *function_, [this] { return MayReuseMemory(); }, parked_),
      health_(*function_),
      commands_(*function_, dma_),
      pages_(dma_, {[this](Bytes input, MutableBytes output) {
               return ExecuteIn(CommandQueue::Lane::kPages, input, output);
             }}) {
  if (!options_.trace) return;
  tracer_ = std::make_unique<Tracer>(
      options_.trace, function_->observer(), [this] { return absl::ToUnixNanos(Now()); },
      std::bind_front(&DmaSpace::HostAddressOf, &dma_));
}

bool PciChannel::MayReuseMemory() const {
  if (device_stopped_) return true;
  return !closing_ && failure_.ok() && !destroy_failed_ && !commands_.HasAbandoned();
}

absl::Status PciChannel::Fail(absl::Status cause) {
  if (failure_.ok() && !cause.ok()) {
    failure_ = std::move(cause);
    on_failure();
  }
  return failure_;
}

absl::Status PciChannel::Execute(Bytes input, MutableBytes output) {
  absl::Status status = ExecuteIn(CommandQueue::Lane::kOrdinary, input, output);
  ServePages();
  // The wait may have consumed the interrupt of a page fault. Faults are left to Progress, so that
  // no key changes in the middle of a call.
  RenewRequestForProgress();
  return status;
}

void PciChannel::AskForProgress() {
  wants_progress_ = true;
  RenewRequestForProgress();
}

void PciChannel::RenewRequestForProgress() const {
  if (wants_progress_ || !page_faults_.empty()) eventfd_write(event_fd(), 1);
}

absl::Status PciChannel::ExecuteIn(CommandQueue::Lane lane, Bytes input, MutableBytes output) {
  WICK_RETURN_IF_ERROR(failure_);
  return Traced(tracer_.get(), input, output, [&] {
    return commands_.Execute(lane, input, output, command_timeout_, [this, lane] {
      return lane == CommandQueue::Lane::kPages ? ServeEvents() : Progress();
    });
  });
}

absl::Status PciChannel::ServeEvents() {
  // Cleared first, so that an interrupt that comes during the draining is not lost.
  eventfd_t count = 0;
  eventfd_read(event_fd(), &count);
  WICK_RETURN_IF_ERROR(failure_);
  bool alarmed = false;
  const auto handle = [&](const fw::Eqe& event) {
    if (tracer_) tracer_->AfterEvent(event);
    alarmed |= event.type() == fw::EventType::kInternalError;
    if (event.type() == fw::EventType::kPageRequest) return page_requests_.push_back(event);
    if (event.type() == fw::EventType::kPageFault) return page_faults_.push_back(event);
    on_event(event);
  };
  if (async_queue_) async_queue_->Drain(handle);
  if (completion_queue_) completion_queue_->Drain(handle);
  if (fault_queue_) fault_queue_->Drain(handle);
  return Fail(alarmed ? health_.Check() : health_.CheckIfDue());
}

absl::Status PciChannel::ReclaimPagesOf(uint16_t function_id) {
  for (;;) {
    WICK_ASSIGN_OR_RETURN(const size_t taken, pages_.Take(function_id, pages_.lent()));
    if (taken == 0) return absl::OkStatus();
  }
}

void PciChannel::ServePages() {
  while (!page_requests_.empty() && failure_.ok()) {
    const fw::Eqe request = page_requests_.front();
    page_requests_.pop_front();
    const absl::Status status =
        pages_.Serve(request.function_id(), static_cast<int32_t>(request.num_pages()));
    if (!status.ok() && failure_.ok()) Warn(options_, std::string(status.message()));
  }
}

absl::Status PciChannel::Progress() {
  WICK_RETURN_IF_ERROR(ServeEvents());
  ServePages();
  return failure_;
}

ControlChannel::Made<FirmwareObject> PciChannel::Create(Bytes input, MutableBytes output) {
  if (!fw::internal::HasDestruction(input)) {
    return absl::InvalidArgumentError("the command creates no object");
  }
  const uint16_t creator = fw::Peek<fw::CommandHeader>(input).opcode();
  WICK_RETURN_IF_ERROR(quotas_.CheckRoom(creator));
  WICK_RETURN_IF_ERROR(Execute(input, output));
  return std::make_unique<Object>(*this, creator, fw::internal::DestructionOf(input, output));
}

absl::Status PciChannel::Drain(const fw::DestroyDct& target) {
  WICK_RETURN_IF_ERROR(Run(*this, fw::DrainDct().set_uid(target.uid()).set_dctn(target.dctn())));
  for (const absl::Time deadline = Now() + command_timeout_; Now() < deadline;) {
    WICK_ASSIGN_OR_RETURN(
        const auto reply,
        Call(*this, fw::QueryDct().set_uid(target.uid()).set_dctn(target.dctn())));
    if (reply.dctc().state() == fw::DctState::kDrained) return absl::OkStatus();
    WaitUntil(Now() + absl::Milliseconds(1), -1);
  }
  return absl::DeadlineExceededError("a DC target did not close its connections");
}

void PciChannel::Destroy(Bytes command) {
  if (device_stopped_ || closing_) return;
  const bool is_target =
      fw::Load<fw::CommandHeader>(command.data()).opcode() == fw::DestroyDct::kOpcode;
  absl::Status status =
      is_target ? Drain(fw::Load<fw::DestroyDct>(command.data())) : absl::OkStatus();
  fw::DeallocPd::Reply reply;  // Every destruction has this bare reply.
  if (status.ok()) status = Execute(command, fw::AsMutableBytes(reply));
  if (status.ok()) return;
  // One warning is enough, since the objects that this one uses will now fail to be destroyed too.
  if (!std::exchange(destroy_failed_, true) && failure_.ok()) {
    Warn(options_,
         std::string(status.message()) + "; its memory stays mapped until the device closes");
  }
}

ControlChannel::Made<Domain> PciChannel::AllocateDomainFor(uint16_t uid) {
  auto domain = std::make_unique<Backed<Domain>>();
  fw::AllocPd::Reply reply;
  WICK_ASSIGN_OR_RETURN(domain->object,
                        Create(fw::AsBytes(fw::AllocPd().set_uid(uid)), fw::AsMutableBytes(reply)));
  domain->number = reply.pd();
  return domain;
}

ControlChannel::Made<DmaMemory> PciChannel::Pin(uint8_t* bytes, size_t size, bool writable) {
  auto memory = std::make_unique<Backed<DmaMemory>>();
  WICK_ASSIGN_OR_RETURN(memory->lease, dma_.Map(bytes, size, writable));
  memory->bytes = bytes;
  memory->size = size;
  memory->iova = memory->lease->IovaOf(bytes);
  return memory;
}

ControlChannel::Made<DmaMemory> PciChannel::PinDmaBuf(const DmaBuf& range, bool writable) {
  auto memory = std::make_unique<Backed<DmaMemory>>();
  WICK_ASSIGN_OR_RETURN(memory->lease, LeaseDmaBuf(range, writable, memory->bytes));
  memory->size = range.size;
  memory->iova = memory->lease->IovaOf(memory->bytes);
  return memory;
}

absl::StatusOr<uint64_t> PciChannel::ReadTimestamp(bool real_time) {
  WICK_RETURN_IF_ERROR(failure_);
  return ReadClock(real_time);
}

absl::Status PciChannel::AdjustClock(const fw::Mtutc& change) {
  constexpr std::string_view kFeature = "setting the clock";
  WICK_CHECK_CAPABILITY(caps_, mcam_reg, 1, kFeature);
  const auto read =
      fw::AccessRegister().set_register_id(fw::RegisterId::kMcam).set_op_mod(fw::kReadRegister);
  WICK_ASSIGN_OR_RETURN(const auto offered,
                        CallForItem<fw::Mcam>(*this, read, fw::AsBytes(fw::Mcam())));
  WICK_CHECK_CAPABILITY(offered, ptpcyc2realtime_modify, 1, kFeature);
  const auto write =
      fw::AccessRegister().set_register_id(fw::RegisterId::kMtutc).set_op_mod(fw::kWriteRegister);
  return CallForItem<fw::Mtutc>(*this, write, fw::AsBytes(change)).status();
}

uint64_t PciChannel::ReadClock(bool real_time) const {
  const uint32_t first = real_time ? fw::reg::kRealTimeSeconds : fw::reg::kClockHigh;
  return ReadInHalves([&](uint32_t offset) { return function_->ReadRegister(first + offset); });
}

ControlChannel::Made<DoorbellPage> PciChannel::AllocateDoorbellFor(uint16_t uid,
                                                                   bool write_combining) {
  auto page = std::make_unique<Backed<DoorbellPage>>();
  fw::AllocUar::Reply reply;
  WICK_ASSIGN_OR_RETURN(
      page->object, Create(fw::AsBytes(fw::AllocUar().set_uid(uid)), fw::AsMutableBytes(reply)));
  WICK_ASSIGN_OR_RETURN(const UarMapping mapping, function_->MapUar(reply.uar(), write_combining));
  page->index = reply.uar();
  page->page = mapping.page;
  page->send_register = mapping.page + fw::uar::kBlueFlame;
  page->write_combining = mapping.write_combining;
  page->why_uncached = mapping.why_uncached;
  return page;
}

void PciChannel::Identify(DeviceInfo& info) const {
  info.vendor_id = pci_ids_ & 0xffff;
  info.device_id = pci_ids_ >> 16;
  info.firmware = firmware_version_;
  info.node_guid = port_.node_guid();
}

}  // namespace wick::internal
