#include "write_combining.h"

#include "wick/internal/objects/qp_state.h"

namespace wick::internal {
namespace {

constexpr uint32_t kNops = 256;
constexpr absl::Duration kCombiningPatience = absl::Seconds(2);

// Posts a NOP that is signalled in its BlueFlame copy, and in the ring only if it is the last.
void PostNop(QpState& qp, DoorbellRegister& doorbell, uint32_t index) {
  std::array<uint64_t, fw::kBlockBytes / 8> copy{};
  auto control = fw::ControlSegment().set_index(index).set_qpn(qp.number).set_ds(1);
  fw::Store(qp.ring->bytes() + size_t{index} * fw::kBlockBytes,
            control.set_signaled(index == kNops - 1));
  fw::Store(copy.data(), control.set_signaled(true));
  DmaWriteBarrier();
  StoreOnce(qp.record->words() + fw::kSendRecord, fw::Be32(index + 1));
  MmioWriteBarrier();
  uint8_t* target = doorbell.half();
  doorbell.TurnFrom(target);
  for (size_t i = 0; i < copy.size(); ++i) StoreOnce(target + i * 8, copy[i]);
  MmioFlush();
  doorbell.Announce(target, sizeof(copy));
}

// Linux's method: if a NOP before the last completes, the adapter ran a copy that arrived whole.
absl::StatusOr<bool> CopiesArriveWhole(const std::shared_ptr<DeviceState>& device,
                                       const std::shared_ptr<UarState>& uar) {
  WICK_ASSIGN_OR_RETURN(const auto pd, CreatePd(device));
  WICK_ASSIGN_OR_RETURN(const auto cq, CreateCq(device, kNops));
  const QpOptions options = {.transport = Transport::kUd, .send_depth = kNops, .receive_depth = 0};
  WICK_ASSIGN_OR_RETURN(const auto qp, CreateQp({pd, cq, cq, nullptr, uar}, options));

  ControlChannel& channel = *device->channel;
  for (uint32_t index = 0; index < kNops && !cq->completions.IsReady(0); ++index) {
    PostNop(*qp, uar->doorbell.send, index);
    if (channel.observer() != nullptr) channel.observer()->OnEmptyPoll();
  }
  for (const absl::Time deadline = channel.Now() + kCombiningPatience;
       !cq->completions.IsReady(0);) {
    if (channel.Now() >= deadline) {
      return absl::DeadlineExceededError(
          "the adapter did not complete a NOP: doorbells or DMA fail");
    }
    WICK_RETURN_IF_ERROR(channel.Progress());
    channel.WaitUntil(channel.Now() + absl::Microseconds(100), -1);
  }
  DmaReadBarrier();
  const auto first = fw::Load<fw::Cqe>(cq->ring->bytes());
  if (first.opcode() != fw::CqeOpcode::kRequest) {
    return Completion{
        .qpn = qp->number, .syndrome = first.syndrome(), .vendor_syndrome = first.vendor_syndrome()}
        .status();
  }
  return first.wqe_counter() != kNops - 1;
}

}  // namespace

absl::Status ChooseDoorbells(const std::shared_ptr<DeviceState>& device) {
  DeviceInfo& info = device->info;
  const auto plain = [&](const char* reason) {
    info.blueflame = false;
    info.doorbells = std::string("plain: ") + reason;
    return absl::OkStatus();
  };
  if (!device->options.blueflame) return plain("BlueFlame was turned off");
  if (!device->caps.bf()) return plain("the adapter has no BlueFlame");
  info.blueflame = true;
  WICK_ASSIGN_OR_RETURN(const auto uar, CreateUar(device));
  if (!uar->doorbell.page->write_combining)
    return plain("the host gave no write-combining mapping");
  if (device->channel->write_combining_is_tested()) {
    info.doorbells = "BlueFlame: the kernel tested write combining";
    return absl::OkStatus();
  }
  WICK_ASSIGN_OR_RETURN(const bool whole, CopiesArriveWhole(device, uar));
  if (!whole) return plain("the write-combining test failed");
  info.doorbells = "BlueFlame: the write-combining test passed";
  return absl::OkStatus();
}

}  // namespace wick::internal
