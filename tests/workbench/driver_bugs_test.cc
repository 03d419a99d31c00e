// The classic bugs of a driver, which a verbs program cannot make. The model is not strict here, so
// it is the checker that speaks.
#include "support/raw.h"

namespace wick::testing {
namespace {

// True gives the bug, and false its mended twin.
class DriverBug : public ::testing::TestWithParam<bool> {
 protected:
  // Puts a request in the ring and counts it in the record, with no doorbell.
  fw::ByteArray<fw::kBlockBytes> Stage() {
    Must(alice.qp.Write(Inline("ring"), bob.mr.Remote(), {.more = true}));
    record() = fw::Be32(1);
    return fw::Load<fw::ByteArray<fw::kBlockBytes>>(SendRingOf(alice.qp));
  }
  uint32_t& record() const { return StateOf(alice.qp)->record->words()[fw::kSendRecord]; }
  void Ring(uint32_t offset, Bytes bytes) {
    const bool arms = offset == fw::uar::kArmCq;
    StoreToUar(arms ? StateOf(fabric.device(1))->shared_doorbell
                    : StateOf(alice.qp)->parents.uar->doorbell,
               offset, bytes);
    fabric.RunFor(absl::Milliseconds(1));
  }
  void ExpectReport(const char* words) const {
    if (GetParam()) {
      EXPECT_THAT(fabric.Violations(), ElementsAre(HasSubstr(words)));
    } else {
      EXPECT_THAT(fabric.reports(), IsEmpty());
    }
  }

  Fabric fabric{{.strict = false, .check = true}};
  std::pair<Endpoint, Endpoint> pair =
      fabric.ConnectedPair({.qp = {.send_depth = 4, .receive_depth = 0}});
  Endpoint &alice = pair.first, &bob = pair.second;
};

TEST_P(DriverBug, ADoorbellBeforeItsRecord) {
  const auto wqe = Stage();
  if (GetParam()) record() = 0;
  Ring(fw::uar::kBlueFlame, Bytes(wqe).first(8));
  ExpectReport("its record counts only 0");
}

TEST_P(DriverBug, ABlueFlameCopyUnlikeItsEntry) {
  auto wqe = Stage();
  if (GetParam()) wqe[36] ^= 1;
  Ring(fw::uar::kBlueFlame, wqe);
  ExpectReport("the BlueFlame copy of WQE 0 is unlike the ring's");
}

TEST_P(DriverBug, ARecordInTheHostsByteOrderOverrunsTheRing) {
  const auto wqe = Stage();
  if (GetParam()) record() = fw::Be32(0x100);
  Ring(fw::uar::kBlueFlame, Bytes(wqe).first(8));
  ExpectReport("its send ring was overrun");
}

TEST_P(DriverBug, ArmingBeforeTheArmRecord) {
  const auto doorbell = fw::CqDoorbell().set_sequence(1).set_cqn(alice.cq.number());
  if (!GetParam()) StateOf(alice.cq)->record->words()[1] = doorbell.w[0];
  Ring(fw::uar::kArmCq, fw::AsBytes(doorbell));
  ExpectReport("armed before its arm record was written");
}

INSTANTIATE_TEST_SUITE_P(Checker, DriverBug, ::testing::Bool(),
                         [](const auto& each) { return each.param ? "Buggy" : "Mended"; });

TEST(RawAccess, CommandsAndRegistersGoThroughTheDevice) {
  Fabric fabric;
  const Device& device = fabric.AddDevice();
  auto mtu = fw::Pmtu().set_local_port(1);
  Must(device.AccessRegister(fw::RegisterId::kPmtu, fw::AsMutableBytes(mtu)));
  EXPECT_EQ(mtu.max_mtu(), 4096);
  fw::DeallocPd::Reply reply;
  EXPECT_ERROR(device.Execute(fw::AsBytes(fw::DeallocPd().set_pd(99)), fw::AsMutableBytes(reply)),
               "DEALLOC_PD");
  EXPECT_EQ(reply.status(), fw::CommandStatus::kBadResource);
  EXPECT_ERROR(device.Execute({}, fw::AsMutableBytes(reply)), "a command's size is 0");
}

}  // namespace
}  // namespace wick::testing
