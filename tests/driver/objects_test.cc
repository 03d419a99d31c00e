#include <poll.h>
#include <sys/mman.h>

#include "driver/any_device.h"

namespace wick::testing {
namespace {

using Objects = AnyDevice;

bool IsReadable(int fd, int milliseconds) {
  pollfd wanted = {fd, POLLIN, 0};
  return poll(&wanted, 1, milliseconds) == 1;
}

TEST_F(Objects, TheDeviceDescribesItself) {
  const DeviceInfo& info = device().info();
  EXPECT_EQ(info.vendor_id, 0x15b3);
  EXPECT_THAT(info.model, HasSubstr("ConnectX"));
  EXPECT_THAT(info.firmware, ::testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
  EXPECT_NE(info.node_guid, 0);
  const PortInfo port = Must(device().QueryPort());
  EXPECT_EQ(port.state, fw::PortState::kActive);
  EXPECT_NE(port.gid, Gid{});
}

TEST_F(Objects, ObjectsMayBeDestroyedInAnyOrder) {
  uint64_t word = 0;
  std::optional<Pd> pd = Must(Pd::Create(device()));
  std::optional<Cq> receives = Must(Cq::Create(device()));
  Cq sends = Must(Cq::Create(device()));
  std::optional<Uar> uar = Must(Uar::Create(device()));
  const Mr mr = Must(Mr::Register(*pd, &word, 8, Access::kRemoteWrite));
  Qp qp = Must(Qp::Create(*pd, sends, *receives, {.uar = &*uar}));
  pd.reset();
  receives.reset();
  uar.reset();
  Must(qp.Connect(Must(qp.Address())));
  Must(qp.Write(Inline("\x07"), mr.Remote()));
  EXPECT_OK(Must(sends.Wait(absl::Seconds(60))).status());
  EXPECT_EQ(word, 7);
}

TEST_F(Objects, OversizedQueuesAreRefusedByName) {
  const Pd pd = Must(Pd::Create(device()));
  const Cq cq = Must(Cq::Create(device()));
  EXPECT_ERROR(Cq::Create(device(), {.depth = 0}), "the CQ's depth is 0");
  EXPECT_ERROR(Cq::Create(device(), {.depth = ~0U}), "must be from 1 to 4194303");
  EXPECT_ERROR(Srq::Create(pd, {.depth = 1 << 15}), "the SRQ's depth is 32768");
  EXPECT_ERROR(Srq::Create(pd, {.max_sges = 32}), "max_sges is 32");
  EXPECT_ERROR(Qp::Create(pd, cq, cq, {.send_depth = 1 << 20}), "send_depth is 1048576");
  EXPECT_ERROR(Qp::Create(pd, cq, cq, {.send_depth = 0}), "send_depth is 0");
  EXPECT_ERROR(Qp::Create(pd, cq, cq, {.receive_depth = ~0U}), "receive_depth");
  EXPECT_ERROR(Qp::Create(pd, cq, cq, {.max_send_sges = 31}), "max_send_sges is 31");
  EXPECT_ERROR(Qp::Create(pd, cq, cq, {.max_receive_sges = 33}), "max_receive_sges is 33");
  EXPECT_ERROR(Qp::Create(pd, cq, cq, {.max_inline = ~0U}), "max_inline");
  EXPECT_ERROR(Qp::Create(pd, cq, cq, {.psn = 1 << 24}), "psn");
  EXPECT_OK(
      Qp::Create(pd, cq, cq, {.send_depth = 1 << 15, .receive_depth = 1 << 15, .max_inline = 28}));
}

TEST_F(Objects, RegistrationChecksTheMemory) {
  const Pd pd = Must(Pd::Create(device()));
  auto* pages =
      static_cast<uint8_t*>(mmap(nullptr, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  EXPECT_OK(Mr::Register(pd, pages, 8192, Access::kRemoteRead));
  EXPECT_ERROR(Mr::Register(pd, pages, 8192, Access::kLocalWrite), "not writable");
  EXPECT_ERROR(Mr::Register(pd, pages, 0, Access::kReadOnly), "empty");
  munmap(pages, 8192);
  EXPECT_ERROR(Mr::Register(pd, nullptr, 64, Access::kReadOnly), "mapped");
}

TEST_F(Objects, IllegalTransitionsAreRefusedAndChangeNothing) {
  Endpoint alice(device()), bob(device());
  const QpAddress peer = Must(bob.qp.Address());
  EXPECT_EQ(alice.qp.Send(Inline("early")), PostResult::kNotConnected);
  EXPECT_ERROR(alice.qp.Connect(peer, {.retry_count = 20}), "retry_count is 20");
  EXPECT_ERROR(alice.qp.Connect(peer, {.mtu = 1000}), "not a power of two");
  EXPECT_ERROR(alice.qp.Connect(peer, {.mtu = 8192}), "the path MTU is 8192");
  EXPECT_ERROR(alice.qp.ResumeSending(), "BAD_QP_STATE");
  EXPECT_EQ(Must(alice.qp.QueryState()), fw::QpState::kInit);

  Connect(alice, bob);
  EXPECT_ERROR(alice.qp.Connect(peer), "is connected already");
  Must(alice.qp.Write(Inline("x"), bob.mr.Remote()));
  EXPECT_OK(alice.Wait().status());
}

TEST_F(Objects, EachTransportRefusesWhatItLacks) {
  auto [uc, uc_peer] = Pair({.qp = {.transport = Transport::kUc}});
  EXPECT_EQ(uc.qp.Read(uc.mr.Slice(0, 8), uc_peer.mr.Remote()), PostResult::kWrongTransport);
  auto [ud, ud_peer] = Pair({.qp = {.transport = Transport::kUd}});
  EXPECT_EQ(ud.qp.Send(Inline("x")), PostResult::kWrongTransport);
  EXPECT_EQ(ud.qp.SendTo(*ud.peer, ud.mr.Slice(0, 4097)), PostResult::kBadLength);
  EXPECT_EQ(uc.qp.SendTo(*ud.peer, Inline("x")), PostResult::kWrongTransport);
  EXPECT_ERROR(ud.qp.Connect(Must(ud_peer.qp.Address())), "a UD QP is not connected");
}

TEST_F(Objects, AFullQueueRefusesAPostAndStaysUsable) {
  auto [alice, bob] = Pair({.qp = {.send_depth = 3, .receive_depth = 3}});
  for (uint64_t id = 0; id < 3; ++id) {
    Must(bob.qp.Receive(bob.mr.Slice(id * 8, 8), id));
    Must(alice.qp.Send(alice.mr.Slice(id * 8, 8), {.id = id}));
  }
  EXPECT_ERROR(alice.qp.Send(Inline("more")), "the queue is full");
  EXPECT_ERROR(bob.qp.Receive(bob.mr.All()), "the queue is full");
  for (uint64_t id = 0; id < 3; ++id) EXPECT_EQ(alice.Wait().id + bob.Wait().id, 2 * id);
  Must(bob.qp.Receive(bob.mr.Slice(24, 8)));
  Must(alice.qp.Send(alice.mr.Slice(24, 8)));
  EXPECT_OK(bob.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 32));
}

TEST_F(Objects, AnAddressSurvivesAsBytes) {
  const Endpoint endpoint(device());
  const QpAddress address = Must(endpoint.qp.Address());
  QpAddress::Wire bytes = address.ToBytes();
  EXPECT_EQ(Must(QpAddress::FromBytes(bytes)), address);
  EXPECT_ERROR(QpAddress::FromBytes(Bytes(bytes).first(47)), "has 48 bytes, not 47");
  bytes[0] ^= 1;
  EXPECT_ERROR(QpAddress::FromBytes(bytes), "not a QP address");
}

TEST_F(Objects, AFailedQpCanBeResetAndConnectedAgain) {
  auto [alice, bob] = Pair();
  Must(alice.qp.Write(alice.mr.Slice(0, 8), bob.mr.Remote(bob.mr.size())));
  EXPECT_ERROR(alice.Wait().status(), "remote access error");
  EXPECT_EQ(AwaitEvent(fw::EventType::kQpAccessError).value().number, bob.qp.number());
  Must(alice.qp.Reset());
  Must(bob.qp.Reset());
  Connect(alice, bob);
  Must(alice.qp.Write(alice.mr.Slice(0, 8), bob.mr.Remote()));
  EXPECT_OK(alice.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 8));
}

TEST_F(Objects, DestroyingAQpDropsOnlyItsOwnCompletions) {
  auto [alice, bob] = Pair();
  std::optional<Qp> doomed = Must(Qp::Create(alice.pd, alice.cq, alice.cq));
  Must(doomed->Connect(Must(doomed->Address())));
  for (uint64_t id = 0; id < 4; ++id) {
    Must(alice.qp.Write(Inline("a"), bob.mr.Remote(), {.id = id}));
    Must(doomed->Write(Inline("d"), alice.mr.Remote(), {.id = 100 + id}));
  }
  bob.cq.Wait(absl::Milliseconds(50)).IgnoreError();
  doomed.reset();
  for (uint64_t id = 0; id < 4; ++id) EXPECT_EQ(alice.Wait().id, id);
  EXPECT_FALSE(alice.cq.Poll());
}

TEST_F(Objects, AnArmedCqWakesItsDescriptorOncePerArming) {
  auto [alice, bob] = Pair();
  const int fd = Must(bob.cq.event_fd());
  for (int round = 0; round < 6; ++round) {
    bob.cq.Arm();
    EXPECT_FALSE(Must(bob.cq.TakeEvent()));
    bob.PostReceives(2);
    alice.Send("first");
    do {
      ASSERT_TRUE(IsReadable(fd, 10'000));
    } while (!Must(bob.cq.TakeEvent()));
    Must(alice.qp.Send(Inline("second")));
    EXPECT_OK(alice.Wait().status());
    EXPECT_FALSE(Must(bob.cq.TakeEvent()));
    EXPECT_THAT(bob.Received(), ElementsAre("first", "second"));
  }
}

TEST_F(Objects, ACqArmedForSolicitedCompletionsIgnoresOthers) {
  auto [alice, bob] = Pair();
  const int fd = Must(bob.cq.event_fd());
  bob.PostReceives(2);
  bob.cq.Arm(true);
  Must(alice.qp.Send(Inline("quiet")));
  EXPECT_OK(alice.Wait().status());
  EXPECT_FALSE(Must(bob.cq.TakeEvent()));
  Must(alice.qp.Send(Inline("loud"), {.solicited = true}));
  do {
    ASSERT_TRUE(IsReadable(fd, 10'000));
  } while (!Must(bob.cq.TakeEvent()));
}

TEST_F(Objects, AnOverrunCqSaysSo) {
  Endpoint target(device());
  Cq small = Must(Cq::Create(device(), {.depth = 1}));
  Qp qp = Must(Qp::Create(target.pd, small, small));
  Must(qp.Connect(Must(qp.Address())));
  for (int i = 0; i < 3; ++i) Must(qp.Write(Inline("x"), target.mr.Remote()));
  EXPECT_EQ(AwaitEvent(fw::EventType::kCqError).value().number, small.number());
  EXPECT_ERROR(small.TakeEvent(), "overran");
}

TEST_F(Objects, QpsPastTheLastDoorbellPageShareOne) {
  Endpoint target(device());
  std::vector<Qp> qps;
  qps.reserve(140);
  for (int i = 0; i < 140; ++i) {
    qps.push_back(
        Must(Qp::Create(target.pd, target.cq, target.cq, {.send_depth = 1, .receive_depth = 0})));
  }
  for (const size_t index : {0, 138, 139}) {
    Must(qps[index].Connect(Must(qps[index].Address())));
    Must(qps[index].Write(Inline("x"), target.mr.Remote(index)));
    EXPECT_EQ(target.Wait().qpn, qps[index].number());
    EXPECT_EQ(target.memory[index], 'x');
  }
}

}  // namespace
}  // namespace wick::testing
