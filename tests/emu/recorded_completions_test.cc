// The causes in records/error-cqes.tsv.
#include "emu/recorded.h"

namespace wick::testing {
namespace {

TEST_F(OnRecord, CorruptedWqeAndTheFlushAfterIt) {
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.receive_depth = 0}});
  for (int i = 0; i < 2; ++i)
    Must(alice.qp.Write(alice.mr.Slice(0, 8), bob.mr.Remote(), {.more = true}));
  uint8_t* first = SendRingOf(alice.qp);
  fw::Store(first, fw::Load<fw::ControlSegment>(first).set_index(77));
  alice.qp.Ring();
  ExpectCqe(alice.Wait(), "corrupt-wqe");
  ExpectCqe(alice.Wait(), "flush-after-corrupt-wqe");
}

TEST_F(OnRecord, ReceiveWithABogusLkey) {
  auto [alice, bob] = fabric.ConnectedPair();
  Must(bob.qp.Receive(Sge{bob.mr.All().address, 64, 0x12345678}));
  alice.Send("hello");
  ExpectCqe(bob.Wait(), "receive-bad-lkey");
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteOperation);
}

TEST_F(OnRecord, ReceiveIntoPagesNeverMappedIntoTheKey) {
  auto [alice, bob] = fabric.ConnectedPair();
  const auto context = fw::MkeyContext()
                           .set_access_mode_1_0(fw::AccessMode::kMtt)
                           .set_lw(true)
                           .set_qpn(fw::kNoQpn)
                           .set_pd(bob.pd.number())
                           .set_len(4096)
                           .set_log_page_size(12)
                           .set_translations_octword_size(1);
  const KeyOwner empty{
      fabric.device(2),
      Do(ChannelOf(fabric.device(2)), fw::CreateMkey().set_mkc(context)).mkey_index() << 8};
  Must(bob.qp.Receive(Sge{0, 64, empty.key}));
  alice.Send("hello");
  ExpectCqe(bob.Wait(), "receive-unmapped");
}

TEST_F(OnRecord, ReadIntoARegionWithoutLocalWrite) {
  auto [alice, bob] = fabric.ConnectedPair();
  const Mr read_only = Must(Mr::Register(alice.pd, alice.memory.data(), 64, Access::kReadOnly));
  Must(alice.qp.Read(read_only.All(), bob.mr.Remote()));
  ExpectCqe(alice.Wait(), "read-without-local-write");
  EXPECT_EQ(fabric.adapter(2).counters().packets_received, 1) << "the request goes out first";
}

TEST_F(OnRecord, SendFromMemoryThatTheBusRefuses) {
  auto [alice, bob] = fabric.ConnectedPair();
  const auto context = fw::MkeyContext()
                           .set_lr(true)
                           .set_length64(true)
                           .set_qpn(fw::kNoQpn)
                           .set_pd(alice.pd.number());
  const KeyOwner physical{
      fabric.device(1),
      Do(ChannelOf(fabric.device(1)), fw::CreateMkey().set_mkc(context)).mkey_index() << 8};
  Must(alice.qp.Send(Sge{0xdead000, 8, physical.key}));
  ExpectCqe(alice.Wait(), "bus-refuses");
}

TEST_F(OnRecord, SendWithAnLkeyThatDoesNotExist) {
  auto [alice, bob] = fabric.ConnectedPair();
  Must(alice.qp.Send(Sge{alice.mr.All().address, 8, alice.mr.lkey() ^ 1}));
  ExpectCqe(alice.Wait(), "unknown-lkey");
  EXPECT_THAT(fabric.reports().back().rule, HasSubstr("no such key exists"));
}

TEST_F(OnRecord, SendLongerThanItsRegion) {
  auto [alice, bob] = fabric.ConnectedPair();
  Must(alice.qp.Send(alice.mr.Slice(alice.mr.size() - 8, 9)));
  ExpectCqe(alice.Wait(), "outside-region");
}

TEST_F(OnRecord, UmrWithMoreEntriesThanTheKeyHolds) {
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.max_inline = 400}});
  const KeyOwner window{fabric.device(1),
                        MakeUmrKey(fabric.device(1), alice.pd, fw::AccessMode::kKlm)};
  PostRaw(alice.qp, fw::WqeOpcode::kUmr, {}, {.immediate = window.key},
          fw::UmrSegment().set_is_inline(true).set_xlt_octowords(8), fw::MkeyContext(),
          fw::MkeyContext(), fw::MkeyContext());
  ExpectCqe(alice.Wait(), "umr-too-long");
}

TEST_F(OnRecord, UmrOnAKeyThatIsAlreadyFree) {
  auto [alice, bob] = fabric.ConnectedPair();
  const KeyOwner window{fabric.device(1),
                        MakeUmrKey(fabric.device(1), alice.pd, fw::AccessMode::kKlm)};
  PostRaw(alice.qp, fw::WqeOpcode::kUmr, {}, {.immediate = window.key},
          fw::UmrSegment().set_fail_if_free(true), fw::MkeyContext());
  ExpectCqe(alice.Wait(), "umr-on-free-key");
}

TEST_F(OnRecord, WriteToAQpWithoutRemoteWrite) {
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.remote_access = Access::kRemoteRead}});
  Must(alice.qp.Write(alice.mr.Slice(0, 8), bob.mr.Remote()));
  ExpectCqe(alice.Wait(), "write-forbidden");
}

TEST_F(OnRecord, WriteWithAWrongRkey) {
  auto [alice, bob] = fabric.ConnectedPair();
  Must(alice.qp.Write(alice.mr.Slice(0, 8), {bob.mr.Remote().address, bob.mr.rkey() + 1}));
  ExpectCqe(alice.Wait(), "wrong-rkey");
  EXPECT_THAT(Behaviour("remote-access-error"), HasSubstr("Both QPs go to the error state"));
  EXPECT_EQ(Must(bob.qp.QueryState()), fw::QpState::kError);
}

TEST_F(OnRecord, WritePastTheRegionLandsWholePackets) {
  auto [alice, bob] = fabric.ConnectedPair({.connect = {.mtu = 1024}});
  std::ranges::fill(alice.memory, 1);
  Must(alice.qp.Write(alice.mr.Slice(0, 8192), bob.mr.Remote(bob.mr.size() - 2500)));
  ExpectCqe(alice.Wait(), "wrong-rkey");
  EXPECT_THAT(Behaviour("remote-access-error"), HasSubstr("whole number of path MTUs"));
  EXPECT_EQ(std::ranges::count(bob.memory, 1), 2048);
}

TEST_F(OnRecord, AtomicOnMemoryThatAllowsNone) {
  auto [alice, bob] = fabric.ConnectedPair();
  const Mr plain = Must(Mr::Register(bob.pd, bob.memory.data(), 64, Access::kRemoteWrite));
  Must(alice.qp.FetchAdd(alice.mr.Slice(0, 8), plain.Remote(), 1));
  ExpectCqe(alice.Wait(), "atomic-forbidden");
}

TEST_F(OnRecord, ResponderDestroyed) {
  auto [alice, bob] = fabric.ConnectedPair();
  { const Qp gone = std::move(bob.qp); }
  alice.Send("hello");
  ExpectCqe(alice.Wait(), "peer-gone");
}

TEST_F(OnRecord, RoceAddressThatCannotReachThePeer) {
  Fabric roce({.link = emu::LinkType::kRoce});
  Endpoint alice(roce.AddDevice()), bob(roce.AddDevice());
  QpAddress elsewhere = Must(bob.qp.Address());
  elsewhere.gid = NodeGid(99);
  Must(alice.qp.Connect(elsewhere));
  Must(bob.qp.Connect(Must(alice.qp.Address())));
  Must(alice.qp.Write(alice.mr.Slice(0, 8), bob.mr.Remote()));
  ExpectCqe(alice.Wait(), "unreachable-gid");
}

TEST_F(OnRecord, SendWithNoReceivePosted) {
  auto [alice, bob] = fabric.ConnectedPair({.connect = {.rnr_retry = 6}});
  alice.Send("hello");
  ExpectCqe(alice.Wait(), "no-receive");
  EXPECT_THAT(Behaviour("receiver-not-ready"), HasSubstr("responder stays in RTS"));
  EXPECT_EQ(Must(bob.qp.QueryState()), fw::QpState::kRts);
  EXPECT_EQ(Must(fabric.device(1).QueryCounters()).rnr_nak_retry_err, 7);
}

}  // namespace
}  // namespace wick::testing
