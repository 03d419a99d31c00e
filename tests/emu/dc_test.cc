// DC connections under faults, and at the limits of their number.
#include <malloc.h>

#include "support/support.h"

namespace wick::testing {
namespace {

const EndpointOptions kDcInitiator = {.qp = {.transport = Transport::kDc}};

bool IsConnect(const emu::PacketInfo& packet) {
  return packet.headers.operation() == emu::Operation::kConnect;
}

class Dc : public ::testing::Test {
 protected:
  DcHandle AddTarget() {
    targets.push_back(Must(DcTarget::Create(host.pd, host.cq, srq)));
    return Must(DcHandle::Create(fabric.device(1), Must(targets.back().Address()), 0));
  }

  Fabric fabric;
  Endpoint alice{fabric.AddDevice(), kDcInitiator};
  Endpoint host{fabric.AddDevice()};
  Srq srq = Must(Srq::Create(host.pd));
  std::vector<DcTarget> targets;
};

TEST_F(Dc, OneInitiatorWritesToAThousandTargetsUnderLossWithoutGrowing) {
  constexpr size_t kTargets = 1000, kBytes = 1000;
  FillRandom(alice.memory, 1);
  std::vector<DcHandle> handles;
  while (handles.size() < kTargets) handles.push_back(AddTarget());
  const auto write_to_all = [&](Endpoint& initiator) {
    for (size_t i = 0; i < kTargets; ++i) {
      const Sge from = initiator.mr.Slice(i * kBytes, kBytes);
      Must(initiator.qp.To(handles[i]).Write(from, host.mr.Remote(i * kBytes)));
      if (i % 10 != 9) continue;
      for (int k = 0; k < 10; ++k) Must(initiator.Wait().status());
    }
  };
  // Another initiator has each target make its responder, so what grows next is the initiator's.
  Endpoint earlier(fabric.device(1), kDcInitiator);
  write_to_all(earlier);
  const Fabric::Fault loss = fabric.Inject({.probability = 0.05});
  const uint64_t pages = fabric.adapter(1).counters().firmware_pages;
  const auto heap = [] { return static_cast<int64_t>(mallinfo2().uordblks); };
  const int64_t before = heap();
  write_to_all(alice);

  EXPECT_TRUE(SameBytes(alice, 0, host, 0, kTargets * kBytes));
  EXPECT_GT(loss.times_fired(), 100);
  EXPECT_EQ(fabric.adapter(1).counters().firmware_pages, pages);
  EXPECT_LT(heap() - before, int64_t{kTargets} * 8);
  EXPECT_THAT(fabric.Violations(), IsEmpty());
}

TEST_F(Dc, AConnectionServesAllRequestsToItsTarget) {
  const DcHandle first = AddTarget(), second = AddTarget();
  const Fabric::Fault connects =
      fabric.Inject({.action = emu::PacketFault::Action::kDelay, .filter = IsConnect});
  for (const DcHandle* target : {&first, &first, &first, &second, &second, &first}) {
    Must(alice.qp.To(*target).Write(Inline("x"), host.mr.Remote()));
    EXPECT_OK(alice.Wait().status());
  }
  EXPECT_EQ(connects.times_fired(), 3);
}

TEST_F(Dc, NoFaultRepeatsOrLosesARequest) {
  using enum emu::PacketFault::Action;
  constexpr uint64_t kRequests = 2000;
  const DcHandle handles[] = {AddTarget(), AddTarget(), AddTarget()};
  std::vector<Fabric::Fault> faults;
  for (const auto action : {kDrop, kDelay, kDuplicate, kReorder, kCorrupt}) {
    faults.push_back(fabric.Inject({.action = action, .probability = 0.03}));
  }
  for (uint64_t i = 0; i < kRequests; ++i) {
    Must(alice.qp.To(handles[i * i / 7 % 3]).FetchAdd(alice.mr.Slice(0, 8), host.mr.Remote(), 1));
    ASSERT_EQ(ErrorOf(alice.Wait().status()), "") << i;
  }
  EXPECT_EQ(fw::Load<uint64_t>(host.memory.data()), kRequests);
  for (const auto& fault : faults) EXPECT_GT(fault.times_fired(), 0);
}

TEST_F(Dc, ASendWaitsForAReceive) {
  const DcHandle target = AddTarget();
  Must(alice.qp.To(target).Send(Inline("late")));
  fabric.RunFor(absl::Milliseconds(10));
  EXPECT_FALSE(alice.cq.Poll());
  Must(srq.Receive(host.mr.Slice(0, 4)));
  EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(host.Wait().length, 4);
}

}  // namespace
}  // namespace wick::testing
