// The driver on adapters that offer less than the built-in models do, or offer it otherwise.
#include "driver/ethernet_support.h"
#include "driver/sparse_memory.h"
#include "support/raw.h"
#include "wick/internal/channel/port.h"

namespace wick::testing {
namespace {

using Values = std::map<std::string, uint64_t>;
using enum emu::LinkType;

// An adapter with some capabilities changed. Unless `expects_reports` is set, the test fails if
// anything that the driver sends it is refused, fails or breaks a rule.
class Offering {
 public:
  explicit Offering(const Values& values, emu::LinkType link = kInfiniBand,
                    const std::string& model = "cx6")
      : fabric({.link = link, .model = model}), function(fabric.default_function()) {
    for (const auto& [name, value] : values) function.adapter.profile.capabilities[name] = value;
  }
  ~Offering() {
    for (const emu::Report& report : fabric.reports()) {
      if (!expects_reports) ADD_FAILURE() << report.ToString();
    }
  }

  Device& Boot(DeviceOptions options = {}) {
    options.on_warning = [this](std::string_view text) { warnings.emplace_back(text); };
    return fabric.AddDevice(options, function);
  }

  std::vector<std::string> warnings;
  Fabric fabric;
  emu::FunctionOptions function;
  bool expects_reports = false;
};

std::string ErrorOfQp(const Device& device, const QpOptions& options) {
  const Cq cq = Must(Cq::Create(device));
  return ErrorOf(Qp::Create(Must(Pd::Create(device)), cq, cq, options));
}

void ExpectWritesWork(const Device& device, const ConnectOptions& how = {}) {
  Endpoint alice(device), bob(device);
  Connect(alice, bob, how);
  FillRandom(MutableBytes(alice.memory).first(5000), 1);
  Must(alice.qp.Write(alice.mr.Slice(0, 5000), bob.mr.Remote()));
  EXPECT_OK(alice.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 5000));
}

void ExpectPagingWorks(const Device& device) {
  Endpoint alice(device), bob(device);
  Connect(alice, bob);
  const SparseMemory memory(1 << 20);
  const Mr region = memory.Register(bob.pd);
  Must(alice.qp.Write(Inline("paged"), region.Remote(70'000)));
  EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(std::memcmp(memory.at(70'000), "paged", 5), 0);
}

Octets Datagram(const Station& from, const Station& to, size_t size) {
  return Must(UdpFrame(from.At(1), to.At(2), Octets(size, 7)));
}

class EachClock : public ::testing::TestWithParam<int> {
 protected:
  Offering adapter{{{"general.sq_ts_format", GetParam()},
                    {"general.rq_ts_format", GetParam()},
                    {"roce.qp_ts_format", GetParam()}},
                   kRoce};
};

TEST_P(EachClock, StampsOfFramesAndCompletionsGiveTheTime) {
  Station station(adapter.Boot());
  EXPECT_EQ(station.device.info().real_time_stamps, GetParam() == fw::kOffersRealTime);
  const Rule rule = Must(Rule::Steer(station.port, {.protocol = IpProtocol::kUdp}, station.rx));
  Endpoint end(station.device);
  Connect(end, end);
  Clock clock = Must(Clock::Create(station.device));
  // The steps pass the turn of a second, where the two formats part.
  for (int step = 0; step < 5; ++step) {
    adapter.fabric.RunFor(absl::Milliseconds(700));
    const int64_t before = clock.NowNanos();
    Must(station.tx.Send(Datagram(station, station, 20)));
    const uint64_t received = Must(station.rx.Wait(absl::Seconds(1))).timestamp();
    SentFrame sent;
    ASSERT_TRUE(station.tx.PollSent(sent));
    Must(end.qp.Write(Inline("x"), end.mr.Remote()));
    for (const uint64_t stamp : {received, sent.timestamp, end.Wait().timestamp}) {
      EXPECT_LT(std::abs(clock.ToNanos(stamp) - before), 100'000);
    }
  }
}

TEST_P(EachClock, PagingHasItsQp) { ExpectPagingWorks(adapter.Boot()); }

INSTANTIATE_TEST_SUITE_P(Capabilities, EachClock, ::testing::Range(0, 3));

TEST(Capabilities, ClocksThatDisagreeAreRefusedByName) {
  Offering adapter({{"general.rq_ts_format", fw::kOffersRealTime}}, kRoce);
  EXPECT_ERROR(Clock::Create(adapter.Boot()), "one clock for all queues");
}

TEST(Capabilities, WhatStartsOffIsTurnedOn) {
  Offering adapter({}, kRoce);
  adapter.fabric.host().AddNode();
  BareFunction bare(adapter.fabric);
  bare.Enable();
  using enum fw::CapabilityType;
  EXPECT_FALSE(Must(internal::QueryCaps<fw::GeneralCaps>(bare, kGeneral)).dct());
  EXPECT_FALSE(Must(internal::QueryCaps<fw::RoceCaps>(bare, kRoce)).sw_r_roce_src_udp_port());
  EXPECT_FALSE(Must(internal::QueryCaps<fw::PagingCaps>(bare, kOnDemandPaging)).rc_srq_receive());

  const Device& device = adapter.Boot();
  EXPECT_EQ(ErrorOfQp(device, {.transport = Transport::kDc}), "");
  EXPECT_TRUE(
      Must(internal::QueryCaps<fw::PagingCaps>(ChannelOf(device), kOnDemandPaging)).dc_write());
}

TEST(Capabilities, ConnectionsSpreadOverSourcePorts) {
  constexpr size_t kUdpHeader = 14 + 20;
  Fabric fabric({.link = kRoce});
  std::set<uint16_t> ports;
  fabric.host().fabric().AddTap(
      [&](emu::Time, Bytes frame) { ports.insert(fw::Load<uint16_t>(&frame[kUdpHeader])); });
  for (int connection = 0; connection < 4; ++connection) {
    auto [alice, bob] = fabric.ConnectedPair();
    Must(alice.qp.Write(Inline("x"), bob.mr.Remote()));
    EXPECT_OK(alice.Wait().status());
  }
  EXPECT_GE(ports.size(), 4);
}

TEST(Capabilities, DcRequestsKeepToTheirOwnLimit) {
  Offering adapter({});
  const Device& device = adapter.Boot();
  EXPECT_EQ(ErrorOfQp(device, {.transport = Transport::kDc, .max_inline = 172}), "");
  EXPECT_THAT(ErrorOfQp(device, {.transport = Transport::kDc, .max_inline = 173}),
              HasSubstr("max_inline"));
  EXPECT_THAT(ErrorOfQp(device, {.transport = Transport::kDc, .max_send_sges = 12}),
              HasSubstr("max_send_sges"));
  EXPECT_EQ(ErrorOfQp(device, {.max_inline = 900}), "");

  Offering roomy({{"general.max_wqe_sz_sq_dc", 1024}});
  EXPECT_EQ(ErrorOfQp(roomy.Boot(), {.transport = Transport::kDc, .max_inline = 900}), "");
}

TEST(Capabilities, ADcInitiatorHasItsServiceLevelAndMaskedAtomics) {
  Offering adapter({});
  const Device& device = adapter.Boot();
  Endpoint alice(device,
                 {.qp = {.transport = Transport::kDc, .dc = {.path = {.service_level = 3}}}});
  const auto query = fw::QueryQp().set_qpn(alice.qp.number());
  EXPECT_EQ(Do(ChannelOf(device), query).qpc().primary_address_path().sl(), 3);

  const Endpoint bob(device);
  const Srq srq = Must(Srq::Create(bob.pd));
  const DcTarget target = Must(DcTarget::Create(bob.pd, bob.cq, srq));
  const DcHandle handle = Must(DcHandle::Create(device, Must(target.Address()), 0));
  Must(alice.qp.To(handle).FetchAdd(alice.mr.Slice(0, 8), bob.mr.Remote(),
                                    MaskedAdd<uint64_t>{1, 0}));
  EXPECT_OK(alice.Wait().status());
}

TEST(Capabilities, WithRoceOffFramesPassAndQpsAreRefused) {
  Offering adapter({}, kRoce, "cx6dx-no-roce");
  Station alice(adapter.Boot()), bob(adapter.Boot());
  EXPECT_TRUE(alice.device.info().blueflame);
  const Rule rule = Must(Rule::Steer(bob.port, {.protocol = IpProtocol::kUdp}, bob.rx));
  Must(alice.tx.Send(Datagram(alice, bob, 100)));
  EXPECT_EQ(Must(bob.rx.Wait(absl::Seconds(1))).udp_payload().size(), 100);
  EXPECT_THAT(ErrorOfQp(alice.device, {}), HasSubstr("RoCE is turned off"));
}

TEST(Capabilities, AFrameTooLongForItsBufferCostsOnlyItself) {
  Offering adapter({}, kRoce, "cx6dx-vf-jumbo");
  adapter.expects_reports = true;
  Station alice(adapter.Boot()), bob(adapter.Boot({.mtu = 1500}), {.depth = 4});
  const Rule rule = Must(Rule::Steer(bob.port, {.protocol = IpProtocol::kUdp}, bob.rx));
  for (uint64_t round = 1; round <= 20; ++round) {
    for (const size_t size : {8000, 3000, 100}) Must(alice.tx.Send(Datagram(alice, bob, size)));
    EXPECT_OK(bob.rx.status());
    ASSERT_EQ(Must(bob.rx.Wait(absl::Seconds(1))).udp_payload().size(), 100);
    EXPECT_EQ(bob.rx.oversize_frames(), 2 * round);
  }
}

TEST(Capabilities, WithNoCounterSetLeftItWarnsAndGoesOn) {
  Offering adapter({{"general.max_qp_cnt", 1}}, kRoce);
  const Station station(adapter.Boot());
  EXPECT_THAT(adapter.warnings, ElementsAre(HasSubstr("without queue counters")));
  EXPECT_OK(station.port.QueryCounters());

  Fabric fabric;
  fabric.Inject("fail@1:command=ALLOC_Q_COUNTER:status=8");
  const Device& device = fabric.AddDevice({.on_warning = [](std::string_view) {}});
  EXPECT_ERROR(device.QueryCounters(), "no counter set");
  ExpectWritesWork(device);
}

TEST(Capabilities, CopiesWorkWithEitherCapabilityAndAnyScratchBuffer) {
  for (const auto& [by_queue, by_qp] : {std::pair{1, 0}, {0, 1}, {1, 1}}) {
    Offering adapter({{"general.dma_mmo_sq", by_queue}, {"general.dma_mmo_qp", by_qp}});
    Endpoint end(adapter.Boot());
    FillRandom(MutableBytes(end.memory).first(999), 1);
    const size_t aligned = 8192 - reinterpret_cast<uintptr_t>(end.memory.data()) % 64;
    for (const Sge& scratch : {end.mr.Slice(aligned, 64), end.mr.Slice(aligned + 8, 64),
                               end.mr.Slice(aligned + 8, 128)}) {
      Must(end.qp.Reset());
      Connect(end, end);
      std::fill_n(&end.memory[4096], 999, 0);
      Must(end.qp.Copy(end.mr.Slice(0, 999), end.mr.Slice(4096, 999), scratch));
      EXPECT_OK(end.Wait().status());
      EXPECT_TRUE(SameBytes(end, 0, end, 4096, 999));
    }
  }
}

TEST(Capabilities, TheRoceAddressNamesItsPortWhereThatIsAsked) {
  Offering adapter({{"general.num_vhca_ports", 1}}, kRoce);
  ExpectWritesWork(adapter.Boot());
}

TEST(Capabilities, UmrsChangeOnlyWhatTheyMay) {
  Offering fixed_rights({{"general.umr_modify_atomic_disabled", 1}});
  ExpectPagingWorks(fixed_rights.Boot());

  Offering fixed_pages({{"general.umr_modify_entity_size_disabled", 1}});
  EXPECT_THAT(fixed_pages.Boot().info().paging_notes, HasSubstr("umr_modify_entity_size_disabled"));

  Offering direct({{"general.umr_indirect_mkey_disabled", 1}});
  const Pd pd = Must(Pd::Create(direct.Boot()));
  EXPECT_ERROR(Mr::RegisterImplicit(pd, Access::kAll), "indirect keys");
  EXPECT_ERROR(IndirectKey::Create(pd, 2), "indirect keys");
  ExpectPagingWorks(direct.fabric.device(1));
}

TEST(Capabilities, MemoryIsRegisteredWithoutPaging) {
  Offering adapter({{"general.pg", 0}});
  ExpectWritesWork(adapter.Boot());
}

TEST(Capabilities, EventsOfDcAreNotAskedForWithoutIt) {
  Offering adapter({{"general.dct", 0}});
  EXPECT_THAT(ErrorOfQp(adapter.Boot(), {.transport = Transport::kDc}), HasSubstr("not offer DC"));
}

TEST(Capabilities, AnEventThatLinuxDoesWithoutMayBeRefused) {
  Fabric fabric;
  fabric.Inject("fail@1:command=CREATE_EQ:status=3");
  const Device& device = fabric.AddDevice();
  ExpectWritesWork(device);
  fabric.Inject("fatal");
  fabric.RunFor(absl::Seconds(2));
  EXPECT_ERROR(device.Progress(), "fatal error");
}

TEST(Capabilities, OnlyTheManagerOfTheSwitchWritesTheL2Table) {
  Offering adapter({}, kRoce, "cx6dx-vf-jumbo");
  const Device& device = adapter.Boot();
  ExpectWritesWork(device);

  adapter.expects_reports = true;
  const DeviceOptions options;
  const auto as_manager = fw::GeneralCaps(StateOf(device)->caps).set_eswitch_manager(true);
  EXPECT_ERROR(internal::OwnedPort(options).BringUp(ChannelOf(device), as_manager, true),
               "SET_L2_TABLE_ENTRY");
}

TEST(Capabilities, LoopbackGoesByThePortWhereItCannotBeForced) {
  Offering infiniband({{"general.fl_rc_qp_when_roce_disabled", 0}});
  ExpectWritesWork(infiniband.Boot(), {.loopback = true});
  Offering ethernet({{"roce.fl_rc_qp_when_roce_enabled", 0}}, kRoce);
  ExpectWritesWork(ethernet.Boot(), {.loopback = true});
}

TEST(Capabilities, LongFramesInlineWhatTheVportDemands) {
  for (const uint8_t mode : {fw::kInlineL2, fw::kInlineIp, fw::kInlineTransport}) {
    Offering adapter({{"ethernet.wqe_inline_mode", 1}}, kRoce);
    adapter.function.adapter.profile.vport_inline_mode = mode;
    Station station(adapter.Boot());
    const Rule rule = Must(Rule::Steer(station.port, {.protocol = IpProtocol::kUdp}, station.rx));
    Must(station.tx.Send(Datagram(station, station, 1000)));
    EXPECT_EQ(Copy(Must(station.rx.Wait(absl::Seconds(1))).udp_payload()), Octets(1000, 7));
  }
}

}  // namespace
}  // namespace wick::testing
