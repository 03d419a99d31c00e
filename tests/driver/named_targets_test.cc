// DC and XRC, whose requests each name their target.
#include "driver/any_device.h"

namespace wick::testing {
namespace {

using NamedTargets = AnyDevice;
constexpr uint64_t kAccessKey = 0x1234'5678'9abc'def0;
const EndpointOptions kInitiator = {
    .qp = {.transport = Transport::kDc, .dc = {.timeout = 8, .retry_count = 1}}};

// A DC target with its SRQ and a handle for it. `host` only lends its PD, memory and CQ.
struct Served {
  explicit Served(const Device& device, const DcTargetOptions& options = {kAccessKey})
      : host(device),
        srq(Must(Srq::Create(host.pd))),
        target(Must(DcTarget::Create(host.pd, host.cq, srq, options))),
        handle(Must(DcHandle::Create(device, Must(target.Address()), kAccessKey))) {}

  Endpoint host;
  Srq srq;
  DcTarget target;
  DcHandle handle;
};

TEST_F(NamedTargets, ADcInitiatorChangesTargetBetweenAnyTwoRequests) {
  SKIP_UNLESS(device().info().dc);
  Endpoint alice(device(), kInitiator);
  FillRandom(MutableBytes(alice.memory).first(20'000), 1);
  Served servers[] = {Served(device()), Served(device())};
  for (Served& each : servers) {
    Must(each.srq.Receive(each.host.mr.Slice(0, 9000), 7));
    Must(alice.qp.To(each.handle).Send(alice.mr.Slice(1, 9000), {.immediate = 5}));
  }
  for (Served& each : servers) {
    Must(alice.qp.To(each.handle).Write(alice.mr.Slice(2, 9000), each.host.mr.Remote(10'000)));
  }
  for (size_t i = 0; i < 2; ++i) {
    auto to = alice.qp.To(servers[i].handle);
    const Mr& remote = servers[i].host.mr;
    Must(to.Read(alice.mr.Slice(30'000 + i * 9000, 9000), remote.Remote()));
    Must(to.FetchAdd(alice.mr.Slice(50'000, 8), remote.Remote(20'000), 3));
    Must(to.CompareSwap(alice.mr.Slice(50'000, 8), remote.Remote(20'000), 3, 40 + i));
  }
  for (int i = 0; i < 10; ++i) EXPECT_OK(alice.Wait().status());

  for (size_t i = 0; i < 2; ++i) {
    Endpoint& host = servers[i].host;
    const Completion received = host.Wait();
    EXPECT_EQ(std::tuple(received.id, received.length, received.immediate, received.source_qpn),
              std::tuple(7, 9000, 5, alice.qp.number()));
    EXPECT_TRUE(SameBytes(alice, 1, host, 0, 9000));
    EXPECT_TRUE(SameBytes(alice, 2, host, 10'000, 9000));
    EXPECT_TRUE(SameBytes(alice, 30'000 + i * 9000, host, 0, 9000));
    EXPECT_EQ(fw::Load<uint64_t>(&host.memory[20'000]), 40 + i);
  }
}

TEST_F(NamedTargets, AWrongAccessKeyGetsNoAnswerAndIsCounted) {
  SKIP_UNLESS(device().info().dc);
  Endpoint alice(device(), kInitiator);
  Served server(device(), {.access_key = kAccessKey + 1});
  Must(server.target.ArmForKeyViolation());
  Must(alice.qp.To(server.handle).Write(Inline("x"), server.host.mr.Remote()));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRetriesExceeded);
  EXPECT_EQ(server.host.memory[0], 0);
  EXPECT_GE(Must(server.target.QueryKeyViolations()), 1);
  EXPECT_EQ(AwaitEvent(fw::EventType::kDctKeyViolation).value().number, server.target.number());
}

TEST_F(NamedTargets, AnInitiatorsErrorLeavesTheTargetServing) {
  SKIP_UNLESS(device().info().dc);
  Endpoint alice(device(), kInitiator), bob(device(), kInitiator);
  Served server(device());
  const RemoteAddress good = server.host.mr.Remote();
  Must(alice.qp.To(server.handle).Write(Inline("a"), {good.address, good.rkey ^ 1}));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteAccess);
  Must(bob.qp.To(server.handle).Write(Inline("b"), good));
  EXPECT_OK(bob.Wait().status());
  Must(alice.qp.Reset());
  Must(alice.qp.To(server.handle).Write(Inline("a"), good + 1));
  EXPECT_OK(alice.Wait().status());
  EXPECT_THAT(Bytes(server.host.memory).first(2), ElementsAre('b', 'a'));
}

TEST_F(NamedTargets, ATargetThatHasGoneFailsItsInitiators) {
  SKIP_UNLESS(device().info().dc);
  Endpoint alice(device(), kInitiator);
  std::optional<Served> server(device());
  const auto [handle, remote] = std::pair(server->handle, server->host.mr.Remote());
  Must(alice.qp.To(handle).Write(Inline("a"), remote));
  EXPECT_OK(alice.Wait().status());
  server.reset();
  Must(alice.qp.To(handle).Write(Inline("a"), remote));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRetriesExceeded);
}

TEST_F(NamedTargets, AnXrcInitiatorReachesEverySrqOfItsTargetsDomain) {
  const XrcDomain domain = Must(XrcDomain::Create(device()));
  Endpoint alice(device(), {.qp = {.transport = Transport::kXrcInitiator}});
  Endpoint target(device(), {.qp = {.transport = Transport::kXrcTarget, .xrc_domain = &domain}});
  Connect(alice, target);
  FillRandom(MutableBytes(alice.memory).first(10'000), 1);
  for (int round = 0; round < 2; ++round) {
    Endpoint host(device());
    Srq srq = Must(Srq::Create(host.pd, domain, host.cq));
    Must(srq.Receive(host.mr.Slice(0, 5000), 9));
    auto to = alice.qp.To(RemoteSrq{srq.number()});
    Must(to.Send(alice.mr.Slice(1, 5000)));
    Must(to.Write(alice.mr.Slice(2, 5000), host.mr.Remote(8000)));
    Must(to.Read(alice.mr.Slice(20'000, 5000), host.mr.Remote()));
    Must(to.FetchAdd(alice.mr.Slice(30'000, 8), host.mr.Remote(16'000), 3));
    for (int i = 0; i < 4; ++i) EXPECT_OK(alice.Wait().status());
    EXPECT_EQ(host.Wait().id, 9);
    EXPECT_TRUE(SameBytes(alice, 1, host, 0, 5000));
    EXPECT_TRUE(SameBytes(alice, 2, host, 8000, 5000));
    EXPECT_TRUE(SameBytes(alice, 20'000, host, 0, 5000));
    EXPECT_EQ(host.memory[16'000], 3);
  }

  const Srq foreign = Must(Srq::Create(alice.pd, Must(XrcDomain::Create(device())), alice.cq));
  Must(alice.qp.To(RemoteSrq{foreign.number()}).Send(Inline("x")));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteInvalidRequest);
}

TEST_F(NamedTargets, ARequestOfAnotherTransportIsRefused) {
  SKIP_UNLESS(device().info().dc);
  auto [alice, bob] = Pair();
  Endpoint initiator(device(), kInitiator);
  EXPECT_EQ(alice.qp.To(RemoteSrq{1}).Send(Inline("x")), PostResult::kWrongTransport);
  EXPECT_EQ(initiator.qp.Send(Inline("x")), PostResult::kWrongTransport);
  EXPECT_ERROR(Qp::Create(alice.pd, alice.cq, alice.cq, {.transport = Transport::kXrcTarget}),
               "needs an XRC domain");
  const XrcDomain domain = Must(XrcDomain::Create(device()));
  const Srq of_domain = Must(Srq::Create(alice.pd, domain, alice.cq));
  EXPECT_ERROR(DcTarget::Create(alice.pd, alice.cq, of_domain), "XRC");
}

}  // namespace
}  // namespace wick::testing
