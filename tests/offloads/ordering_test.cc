// DC streams, which fail apart, and packets that come out of order.
#include "offloads/blocks.h"
#include "wick/rate_group.h"
#include "wick/tags.h"

namespace wick::testing {
namespace {

class Streams : public AnyDevice {
 protected:
  // Gives the syndrome of a write on a stream.
  fw::Syndrome Write(uint16_t stream, uint32_t rkey_change = 0) {
    RemoteAddress to = host.mr.Remote();
    to.rkey ^= rkey_change;
    Must(alice.qp.To(handle, stream).Write(alice.mr.Slice(0, 5000), to));
    return alice.Wait().syndrome;
  }

  Endpoint alice{device(),
                 {.qp = {.transport = Transport::kDc, .dc_streams = 4, .fatal_dc_streams = 2}}};
  Endpoint host{device()};
  Srq srq = Must(Srq::Create(host.pd));
  DcTarget target = Must(DcTarget::Create(host.pd, host.cq, srq));
  DcHandle handle = Must(DcHandle::Create(device(), Must(target.Address()), 0));
};

TEST_F(Streams, AFailureEndsOnlyItsOwnUntilThatIsResumed) {
  using enum fw::Syndrome;
  EXPECT_EQ(Write(1, 1), kRemoteAccess);
  EXPECT_EQ(Write(1), kFlushed);
  EXPECT_EQ(Write(2), kNone);
  Must(alice.qp.ResumeStream(1));
  EXPECT_EQ(Write(1), kNone);
  EXPECT_FALSE(alice.qp.ResumeStream(4).ok());
}

TEST_F(Streams, TooManyFailuresEndTheQp) {
  for (const uint16_t stream : {0, 3}) EXPECT_EQ(Write(stream, 1), fw::Syndrome::kRemoteAccess);
  EXPECT_EQ(Must(alice.qp.QueryState()), fw::QpState::kError);
}

class Disorder : public ::testing::Test {
 protected:
  const Device& Boot() {
    emu::FunctionOptions function = fabric.default_function();
    for (const char* name : {"general.multi_path_rc_rdma", "general.dp_ordering_ooo_all_rc"})
      function.adapter.profile.capabilities[name] = 1;
    return fabric.AddDevice({}, function);
  }
  void SetUp() override {
    Connect(alice, bob, {.mtu = 1024, .out_of_order = true});
    FillRandom(alice.memory, 1);
  }
  void TearDown() override { EXPECT_THAT(fabric.reports(), IsEmpty()); }

  Fabric fabric;
  Endpoint alice{Boot()}, bob{Boot()};
};

TEST_F(Disorder, PacketsThatOvertakeAreNotSentAgain) {
  fabric.Inject({.action = emu::PacketFault::Action::kReorder,
                 .filter = kRequest,
                 .probability = 0.2,
                 .delay = std::chrono::microseconds(5)});
  for (uint64_t id = 0; id < 20; ++id) {
    Must(bob.qp.Receive(bob.mr.Slice(id * 5000, 5000), id));
    Must(alice.qp.Send(alice.mr.Slice(id * 5000, 5000)));
  }
  for (uint64_t id = 0; id < 20; ++id) EXPECT_EQ(bob.Wait().id, id);
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 100'000));
  EXPECT_GT(fabric.adapter(2).counters().early_packets, 0);
  EXPECT_EQ(fabric.adapter(1).counters().retransmits, 0);
}

TEST_F(Disorder, ALaterWriteMayLandFirst) {
  fabric.DelayNext(kRequest, absl::Microseconds(20));
  Must(alice.qp.Write(Inline("data"), bob.mr.Remote(), {.id = 1}));
  Must(alice.qp.Write(Inline("flag"), bob.mr.Remote(8), {.id = 2}));
  fabric.RunFor(absl::Microseconds(5));
  EXPECT_EQ(std::tuple(bob.memory[0], bob.memory[8]), std::tuple(0, 'f'));
  EXPECT_EQ(alice.Wait().id, 1);
  EXPECT_EQ(bob.memory[0], 'd');
}

TEST_F(Disorder, WhatIsLostIsStillSentAgain) {
  const auto fault = fabric.Inject("drop=0.05,reorder=0.1,duplicate=0.05");
  Must(alice.qp.Write(alice.mr.Slice(0, 300'000), bob.mr.Remote()));
  Must(alice.qp.FetchAdd(alice.mr.Slice(900'000, 8), bob.mr.Remote(900'000), 3));
  Must(alice.qp.Read(alice.mr.Slice(400'000, 300'000), bob.mr.Remote()));
  for (int i = 0; i < 3; ++i) EXPECT_OK(alice.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, alice, 400'000, 300'000));
  EXPECT_EQ(fw::Load<uint64_t>(&bob.memory[900'000]), 3);
  EXPECT_GT(fault.times_fired(), 0);
}

TEST(Offloads, AConnectX4NamesWhatItLacks) {
  Fabric fabric({.link = emu::LinkType::kRoce, .model = "cx4"});
  Endpoint alice(fabric.AddDevice());
  EXPECT_ERROR(alice.qp.Connect(Must(alice.qp.Address()), {.out_of_order = true}), "order");
  EXPECT_ERROR(EncryptionKey::Create(alice.pd, RandomStream(32, 1)), "AES-XTS");
  EXPECT_ERROR(TagQueue::Create(alice.pd), "tag matching");
  EXPECT_ERROR(RateGroup::Create(fabric.device(1)), "rate groups");
  EXPECT_THAT(fabric.reports(), IsEmpty());
}

}  // namespace
}  // namespace wick::testing
