// Linux 6.12's test of write combining, which posts NOPs to a send queue with no TIS and no PD.
// Their BlueFlame copies ask for a completion and their ring entries do not.
#include "ethernet_state.h"
#include "support/raw.h"

namespace wick::testing {
namespace {

class WriteCombining : public ::testing::TestWithParam<emu::LinkType> {
 protected:
  static constexpr uint32_t kRingEntries = 4;

  WriteCombining() {
    cq_ = internal::MakeState<internal::CqState>(device_);
    Must(cq_->Allocate(kRingEntries * sizeof(fw::Cqe)));
    Must(cq_->Start(kRingEntries, fw::CqContext()));
    sq_.device = device_;
    Must(sq_.Allocate(size_t{kRingEntries} * fw::kBlockBytes));
    const fw::WorkQueueContext ring =
        sq_.RingContext(fw::WorkQueueType::kCyclic, 0, kRingEntries, fw::kBlockBytes)
            .set_uar_page(uar_->doorbell.page->index);
    const auto create = fw::CreateSq().set_ctx(fw::SqContext().set_cqn(cq_->number).set_wq(ring));
    sq_.number = Must(sq_.Create(create, {})).sqn();
    Must(sq_.Modify(fw::ModifySq()
                        .set_sqn(sq_.number)
                        .set_ctx(fw::SqContext().set_state(fw::QueueState::kReady))));
  }

  // Stores this much of the copy, eight bytes at a time.
  void PostNop(size_t copied_bytes) {
    auto nop = fw::ControlSegment()
                   .set_opcode(fw::WqeOpcode::kNop)
                   .set_index(posted_)
                   .set_qpn(sq_.number)
                   .set_ds(1);
    fw::Store(sq_.ring->bytes() + size_t{posted_} * fw::kBlockBytes, nop);
    std::array<uint8_t, fw::kBlockBytes> copy{};
    fw::Store(copy.data(), nop.set_signaled(true));
    const uint64_t half = uint64_t{uar_->doorbell.page->index} * fw::kPageSize +
                          fw::uar::kBlueFlame + uint64_t{posted_ % 2U} * fw::uar::kBlueFlameHalf;
    sq_.record->words()[fw::kSendRecord] = fw::Be32(++posted_);
    for (size_t at = 0; at < copied_bytes; at += 8) {
      fabric_.adapter(1).BarWrite(half + at, Bytes(copy).subspan(at, 8));
    }
    ASSERT_TRUE(fabric_.RunUntilIdle(absl::Seconds(1)));
  }

  Fabric fabric_{{.link = GetParam()}};
  const std::shared_ptr<internal::DeviceState> device_ = StateOf(fabric_.AddDevice());
  const std::shared_ptr<internal::UarState> uar_ = Must(internal::CreateUar(device_));
  std::shared_ptr<internal::CqState> cq_;
  internal::Queue sq_;
  uint16_t posted_ = 0;
};

TEST_P(WriteCombining, OnlyAWholeCopyRunsInPlaceOfTheRingsEntry) {
  EXPECT_NE(device_->caps.log_max_sq(), 0);
  PostNop(8);
  PostNop(fw::kBlockBytes);
  const auto first = fw::Load<fw::Cqe>(cq_->ring->bytes());
  EXPECT_EQ(first.opcode(), fw::CqeOpcode::kRequest);
  EXPECT_EQ(first.wqe_counter(), 1);
  EXPECT_THAT(fabric_.Violations(), ::testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Links, WriteCombining,
                         ::testing::Values(emu::LinkType::kInfiniBand, emu::LinkType::kRoce));

}  // namespace
}  // namespace wick::testing
