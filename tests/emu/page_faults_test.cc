// The adapter's side of on-demand paging. Linux's handler judges it too, in the guest.
#include "support/raw.h"

namespace wick::testing {
namespace {

namespace type = fw::fault_type;

// Bob has a key of two pages, of which only the first is present.
class PageFaults : public ::testing::Test {
 protected:
  static constexpr uint64_t kStart = 0x10000;
  static constexpr uint32_t kPage = 4096, kBytes = 2 * kPage;

  PageFaults() {
    std::memset(events->bytes, 1, kPage);
    eqn = Do(channel,
             fw::CreateEq()
                 .set_eqc(fw::EqContext().set_log_eq_size(6).set_uar_page(uar.index()))
                 .set_event_bitmask(fw::EventBit(fw::EventType::kPageFault)),
             ListBytes({fw::Be64(events->iova)}))
              .eq_number();
  }
  ~PageFaults() override { Try(channel, fw::DestroyEq().set_eq_number(eqn)); }

  uint32_t MakeKey() {
    const auto context = fw::MkeyContext()
                             .set_access_mode_1_0(fw::AccessMode::kMtt)
                             .set_lr(true)
                             .set_lw(true)
                             .set_rr(true)
                             .set_rw(true)
                             .set_a(true)
                             .set_qpn(fw::kNoQpn)
                             .set_pd(bob.pd.number())
                             .set_start_addr(kStart)
                             .set_len(kBytes)
                             .set_log_page_size(12)
                             .set_translations_octword_size(1);
    const auto create =
        fw::CreateMkey().set_pg_access(true).set_translations_octword_actual_size(1).set_mkc(
            context);
    const uint64_t present = page->iova | fw::kMttReadable | fw::kMttWritable;
    return Do(channel, create, ListBytes({fw::Be64(present), 0})).mkey_index() << 8;
  }

  fw::Eqe TakeFault() {
    fabric.RunFor(absl::Milliseconds(10));
    EXPECT_EQ(fabric.adapter(2).counters().page_faults, taken + 1);
    EXPECT_FALSE(alice.cq.Poll() || bob.cq.Poll());
    return fw::Load<fw::Eqe>(events->bytes + sizeof(fw::Eqe) * taken++);
  }

  static fw::PageFaultResume ResumeFor(const fw::Eqe& event) {
    return fw::PageFaultResume()
        .set_page_fault_type(event.fault_type())
        .set_wq_number(event.fault_queue())
        .set_token(event.sub_type() == fw::kWqeFault ? event.wqe_token() : event.fault_queue());
  }

  // Resumes without mapping, which faults again, and then with an error. Gives the event.
  fw::Eqe RetryThenRefuse(uint8_t sub_type, uint8_t fault_type) {
    Do(channel, ResumeFor(TakeFault()));
    const fw::Eqe event = TakeFault();
    EXPECT_EQ(event.sub_type(), sub_type);
    EXPECT_EQ(event.fault_type(), fault_type);
    Do(channel, ResumeFor(event).set_error(true));
    return event;
  }

  void ExpectWqeFault(uint8_t fault_type) {
    const fw::Eqe event = RetryThenRefuse(fw::kWqeFault, fault_type);
    EXPECT_EQ(event.fault_queue(), bob.qp.number());
    EXPECT_EQ(event.wqe_index(), 0);
    EXPECT_EQ(event.bytes_committed(), kPage);
    EXPECT_EQ(bob.Wait().syndrome, fw::Syndrome::kLocalProtection);
  }

  void ExpectRangeFault(uint8_t fault_type, uint32_t length) {
    const fw::Eqe event = RetryThenRefuse(fw::kRdmaFault, fault_type);
    EXPECT_EQ(event.r_key(), key.key);
    EXPECT_EQ(event.rdma_va() + event.bytes_committed(), kStart + kPage);
    EXPECT_EQ(event.rdma_op_len() - event.bytes_committed(), length);
    EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteAccess);
  }

  Fabric fabric;
  std::pair<Endpoint, Endpoint> pair = fabric.ConnectedPair();
  Endpoint &alice = pair.first, &bob = pair.second;
  ControlChannel& channel = ChannelOf(fabric.device(2));
  const Uar uar = Must(Uar::Create(fabric.device(2)));
  const std::unique_ptr<internal::DmaMemory> events = Must(channel.AllocateDma(kPage));
  const std::unique_ptr<internal::DmaMemory> page = Must(channel.AllocateDma(kPage));
  const KeyOwner key{fabric.device(2), MakeKey()};
  const Sge whole{kStart, kBytes, key.key};
  uint32_t eqn = 0;
  size_t taken = 0;
};

TEST_F(PageFaults, ASenderStallsInMidMessage) {
  Must(bob.qp.Write(whole, alice.mr.Remote()));
  ExpectWqeFault(type::kSendOrWrite);
}

TEST_F(PageFaults, AReaderDiscardsTheResponseAndAsksAgain) {
  Must(bob.qp.Read(whole, alice.mr.Remote()));
  ExpectWqeFault(type::kReadOrAtomic);
}

TEST_F(PageFaults, AReceiveHoldsTheSenderOff) {
  Must(bob.qp.Receive(whole));
  Must(alice.qp.Send(alice.mr.Slice(0, kBytes)));
  ExpectWqeFault(type::kReceive);
}

TEST_F(PageFaults, ARemoteWriteNamesItsRange) {
  Must(alice.qp.Write(alice.mr.Slice(0, kBytes), {kStart, key.key}));
  ExpectRangeFault(type::kRemoteWrite, kPage);
}

TEST_F(PageFaults, ARemoteReadNamesItsRange) {
  Must(alice.qp.Read(alice.mr.Slice(0, kBytes), {kStart, key.key}));
  ExpectRangeFault(type::kRemoteRead, kPage);
}

TEST_F(PageFaults, ARemoteAtomicNamesItsRange) {
  Must(alice.qp.FetchAdd(alice.mr.All(), {kStart + kPage, key.key}, 1));
  ExpectRangeFault(type::kRemoteWrite, 8);
}

TEST_F(PageFaults, AResumeMustMatchItsEventButMayOutliveTheQueue) {
  Must(bob.qp.Write(whole, alice.mr.Remote()));
  const fw::PageFaultResume resume = ResumeFor(TakeFault());
  EXPECT_EQ(Try(channel, fw::PageFaultResume(resume).set_wq_number(1)).status(),
            fw::CommandStatus::kBadParameter);
  EXPECT_EQ(Try(channel, fw::PageFaultResume(resume).set_page_fault_type(type::kReceive)).status(),
            fw::CommandStatus::kBadParameter);
  EXPECT_OK(bob.qp.Reset());
  EXPECT_EQ(Try(channel, resume).status(), fw::CommandStatus::kOk);
}

}  // namespace
}  // namespace wick::testing
