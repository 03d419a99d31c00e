// What the adapter demands of objects, rings and doorbells, tried from under the driver.
#include "support/raw.h"

namespace wick::testing {
namespace {

using fw::CommandStatus;
using namespace fw::umr_mask;

class Queues : public ::testing::Test {
 protected:
  void ExpectViolation(const std::string& words) {
    EXPECT_THAT(fabric.Violations(), Contains(HasSubstr(words)));
  }

  template <class Command>
  void ExpectRefused(const Command& command, CommandStatus status, const std::string& words,
                     Bytes list = {}) {
    EXPECT_EQ(Try(channel, command, list).status(), status) << words;
    EXPECT_THAT(fabric.reports().back().rule, HasSubstr(words));
  }

  // Writes a WQE and its record, and gives the 64 bytes that a BlueFlame copy would have.
  std::array<uint8_t, 64> Stage() {
    Must(alice.qp.Write(Inline("ring"), bob.mr.Remote(), {.more = true}));
    StateOf(alice.qp)->record->words()[fw::kSendRecord] = fw::Be32(++staged);
    return fw::Load<std::array<uint8_t, 64>>(SendRingOf(alice.qp) + size_t{staged - 1} * 64);
  }

  // Binds a window of bob's to the start of his memory. Gives the completion.
  Completion Bind(uint32_t key, fw::UmrSegment umr, const fw::MkeyContext& context) {
    const Sge entries[] = {bob.mr.Slice(100, 3), bob.mr.Slice(0, 5), bob.mr.Slice(50, 1),
                           bob.mr.Slice(60, 1)};
    PostRaw(bob.qp, fw::WqeOpcode::kUmr, entries, {.immediate = key},
            umr.set_is_inline(true).set_xlt_octowords(4), context);
    return bob.Wait();
  }

  Fabric fabric;
  std::pair<Endpoint, Endpoint> pair =
      fabric.ConnectedPair({.qp = {.receive_depth = 0, .max_send_sges = 4, .max_inline = 200}});
  Endpoint &alice = pair.first, &bob = pair.second;
  ControlChannel& channel = ChannelOf(fabric.device(1));
  const internal::Doorbell& doorbell = StateOf(alice.qp)->parents.uar->doorbell;
  const internal::Doorbell& shared = StateOf(fabric.device(1))->shared_doorbell;
  uint32_t staged = 0;
};

TEST_F(Queues, WhatIsInUseCannotBeDestroyed) {
  ExpectRefused(fw::DestroyCq().set_cqn(alice.cq.number()), CommandStatus::kBadResourceState,
                "still has 1 users");
  ExpectRefused(fw::DeallocUar().set_uar(doorbell.page->index), CommandStatus::kBadResourceState,
                "users");
  ExpectRefused(fw::DestroyEq().set_eq_number(channel.completion_eqn()),
                CommandStatus::kBadResourceState, "users");
  ExpectRefused(fw::DestroyQp().set_qpn(3), CommandStatus::kBadResource, "QP 0x3 does not exist");
}

TEST_F(Queues, SizesAndAddressListsAreChecked) {
  auto context =
      fw::CqContext().set_uar_page(shared.page->index).set_c_eqn(channel.completion_eqn());
  const auto create = [&] { return fw::CreateCq().set_cqc(context); };
  context.set_log_cq_size(23);
  ExpectRefused(create(), CommandStatus::kBadParameter, "log_cq_size is 23, above the limit of 22");
  context.set_log_cq_size(7);
  ExpectRefused(create(), CommandStatus::kBadInputLength, "needs 2 page addresses",
                ListBytes({fw::Be64(0x1000)}));
  context.set_log_page_size(12);
  ExpectRefused(create(), CommandStatus::kBadParameter, "log_page_size counts from 4 KiB",
                ListBytes({fw::Be64(0x1000)}));

  auto key = fw::MkeyContext()
                 .set_access_mode_1_0(fw::AccessMode::kMtt)
                 .set_pd(alice.pd.number())
                 .set_translations_octword_size(1);
  ExpectRefused(fw::CreateMkey().set_mkc(key), CommandStatus::kBadParameter,
                "qpn must be 0xffffff");
  ExpectRefused(fw::CreateMkey().set_mkc(key.set_qpn(fw::kNoQpn)), CommandStatus::kBadParameter,
                "it is absolute in an mkey");
  ExpectRefused(fw::CreateMkey().set_mkc(key.set_log_page_size(12).set_len(8193)),
                CommandStatus::kBadParameter, "the region has 3 pages");
}

TEST_F(Queues, LongCqesMustBeAligned) {
  const auto ring = Must(channel.AllocateDma(8192));
  const auto context = fw::CqContext()
                           .set_uar_page(shared.page->index)
                           .set_c_eqn(channel.completion_eqn())
                           .set_dbr_addr(ring->iova)
                           .set_cqe_sz(1)
                           .set_page_offset(1);
  ExpectRefused(fw::CreateCq().set_cqc(context), CommandStatus::kBadParameter, "128",
                ListBytes({fw::Be64(ring->iova)}));
}

TEST_F(Queues, ARingThatWasNotPresetIsReported) {
  const auto ring = Must(channel.AllocateDma(4096));
  const auto context = fw::CqContext()
                           .set_uar_page(shared.page->index)
                           .set_c_eqn(channel.completion_eqn())
                           .set_log_cq_size(6);
  const uint32_t cqn =
      Do(channel, fw::CreateCq().set_cqc(context), ListBytes({fw::Be64(ring->iova)})).cqn();
  Do(channel, fw::DestroyCq().set_cqn(cqn));
  ExpectViolation("entry 0 of the ring is not marked as the adapter's");
}

TEST_F(Queues, OneContextCannotUseAnothersObjects) {
  const uint16_t owner = Do(channel, fw::CreateUctx()).uid(),
                 other = Do(channel, fw::CreateUctx()).uid();
  const uint32_t pd = Do(channel, fw::AllocPd().set_uid(owner)).pd();
  ExpectRefused(fw::DeallocPd().set_uid(other).set_pd(pd), CommandStatus::kBadResource,
                "belongs to user context");
  Do(channel, fw::DeallocPd().set_uid(owner).set_pd(pd));
}

TEST_F(Queues, TransitionsNeedTheirStateAndFields) {
  const uint32_t qpn = alice.qp.number();
  ExpectRefused(fw::Init2RtrQp().set_qpn(qpn), CommandStatus::kBadQpState, "is in RTS, not INIT");
  Must(alice.qp.Reset());
  auto context = fw::QpContext();
  const auto expect = [&](const char* words) {
    ExpectRefused(fw::Init2RtrQp().set_qpn(qpn).set_qpc(context), CommandStatus::kBadParameter,
                  words);
  };
  expect("mtu 0 is not 1 to 5");
  context.set_mtu(3);
  expect("log_msg_max is not set");
  context.set_log_msg_max(30);
  expect("rlid 0 is not a unicast LID");
  context.set_primary_address_path(
      fw::AddressPath().set_rlid(1).set_grh(true).set_src_addr_index(8));
  expect("src_addr_index is 8");
  EXPECT_EQ(Must(alice.qp.QueryState()), fw::QpState::kInit);
}

TEST_F(Queues, ADoorbellOnAnotherUarIsIgnored) {
  StoreToUar(shared, 0x800, Stage());
  EXPECT_FALSE(alice.cq.Poll());
  ExpectViolation("has another UAR");
}

TEST_F(Queues, ADoorbellBeforeItsRecordFetchesNothing) {
  const auto copy = Stage();
  StateOf(alice.qp)->record->words()[fw::kSendRecord] = 0;
  StoreToUar(doorbell, 0x800, Bytes(copy).first(8));
  EXPECT_FALSE(alice.cq.Poll());
  ExpectViolation("its record counts only 0");
}

TEST_F(Queues, AWholeCopyIsRunInPlaceOfTheRingsEntry) {
  auto copy = Stage();
  std::memcpy(&copy[36], "copy", 4);
  StoreToUar(doorbell, 0x800, copy);
  EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(std::string(bob.memory.begin(), bob.memory.begin() + 4), "copy");
  ExpectViolation("the BlueFlame copy of WQE 0 is unlike the ring's");
}

TEST_F(Queues, AFragmentedCopyIsAPlainDoorbell) {
  auto copy = Stage();
  std::memcpy(&copy[36], "copy", 4);
  for (uint32_t at = 0; at < 64; at += 8)
    StoreToUar(doorbell, 0x800 + at, Bytes(copy).subspan(at, 8));
  EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(std::string(bob.memory.begin(), bob.memory.begin() + 4), "ring");
}

TEST_F(Queues, BlueFlameStoresHaveRules) {
  StoreToUar(doorbell, 0x800, Bytes(Stage()).first(4));
  ExpectViolation("whole 8-byte stores");
  StoreToUar(doorbell, 0x800, Bytes(Stage()).first(32));
  StoreToUar(doorbell, 0x800, Stage());
  ExpectViolation("stopped after 32 of 64 bytes");
  ExpectViolation("the same half of a BlueFlame register was used twice");
  auto wrong = Stage();
  wrong[3] ^= 1;
  StoreToUar(doorbell, 0x900, Bytes(wrong).first(8));
  ExpectViolation("its doorbell is not the start of WQE 3");
}

TEST(WqeFetch, AnEagerAdapterStartsWhatTheRecordCountsAndALateOneOnlyWhatWasRung) {
  for (const auto& [fetch, completions] :
       {std::pair{emu::WqeFetch::kEager, 2}, {emu::WqeFetch::kLate, 1}}) {
    Fabric fabric({.fetch = fetch});
    auto [alice, bob] = fabric.ConnectedPair();
    alice.Send("waits for a receive");
    Must(alice.qp.Write(Inline("x"), bob.mr.Remote(), {.more = true}));
    StateOf(alice.qp)->record->words()[fw::kSendRecord] = fw::Be32(2);
    EXPECT_EQ(fabric.adapter(1).counters().packets_sent, fetch == emu::WqeFetch::kLate ? 0 : 1);
    bob.PostReceives(1);
    ASSERT_TRUE(fabric.RunUntilIdle(absl::Seconds(1)));
    std::array<Completion, 4> polled;
    EXPECT_EQ(alice.cq.Poll(polled), completions);
  }
}

TEST_F(Queues, AStaleArmSequenceNumberIsIgnored) {
  alice.cq.Arm();
  Must(alice.qp.Write(Inline("x"), bob.mr.Remote()));
  EXPECT_TRUE(Must(alice.cq.TakeEvent()));
  --StateOf(alice.cq)->events_seen;
  alice.cq.Arm();
  EXPECT_FALSE(Must(alice.cq.TakeEvent()));
  ExpectViolation("sequence number 0, which has fired already");
}

TEST_F(Queues, ModerationHoldsAnEventForItsCountOrItsPeriod) {
  Do(channel, fw::ModifyCq()
                  .set_cqn(alice.cq.number())
                  .set_field_select(fw::kSelectCqPeriod | fw::kSelectCqCount)
                  .set_cqc(fw::CqContext().set_cq_period(100).set_cq_max_count(2)));
  alice.cq.Arm();
  Must(alice.qp.Write(Inline("x"), bob.mr.Remote()));
  EXPECT_FALSE(Must(alice.cq.TakeEvent()));
  Must(alice.qp.Write(Inline("x"), bob.mr.Remote()));
  EXPECT_TRUE(Must(alice.cq.TakeEvent()));
  ASSERT_TRUE(alice.cq.Poll() && alice.cq.Poll());
  alice.cq.Arm();
  Must(alice.qp.Write(Inline("x"), bob.mr.Remote()));
  fabric.RunFor(absl::Microseconds(99));
  EXPECT_FALSE(Must(alice.cq.TakeEvent()));
  fabric.RunFor(absl::Microseconds(1));
  EXPECT_TRUE(Must(alice.cq.TakeEvent()));
}

TEST_F(Queues, ADcInitiatorsReceiveRingNeedsACqToBeFlushedTo) {
  const auto ring = Must(channel.AllocateDma(4096));
  auto context = fw::QpContext()
                     .set_st(fw::ServiceType::kDci)
                     .set_pm_state(fw::kPathMigrated)
                     .set_pd(alice.pd.number())
                     .set_no_sq(true)
                     .set_rq_type(fw::ReceiveQueueType::kOwn)
                     .set_dbr_addr(ring->iova + 2048);
  const std::vector pages = {fw::Be64(ring->iova)};
  const Bytes list = ListBytes(pages);
  ExpectRefused(fw::CreateQp().set_qpc(context.set_cqn_rcv(0xfffff)), CommandStatus::kBadResource,
                "CQ", list);
  const auto created =
      Do(channel, fw::CreateQp().set_qpc(context.set_cqn_rcv(alice.cq.number())), list);
  Do(channel, fw::DestroyQp().set_qpn(created.qpn()));
}

TEST_F(Queues, AnEventQueueThatIsNotReadOverruns) {
  const auto ring = Must(channel.AllocateDma(4096));
  std::memset(ring->bytes, 1, 4096);
  Do(channel,
     fw::CreateEq()
         .set_eqc(fw::EqContext().set_log_eq_size(1).set_uar_page(shared.page->index))
         .set_event_bitmask(fw::EventBit(fw::EventType::kPortChange)),
     ListBytes({fw::Be64(ring->iova)}));
  for (const uint16_t lid : {5, 6, 7}) Must(fabric.host().fabric().SetLid(1, lid));
  fabric.RunFor(absl::Seconds(1));
  EXPECT_ERROR(fabric.device(1).Progress(), "event queue overrun");
}

TEST_F(Queues, AWindowGathersItsPiecesAndDiesWhenInvalidated) {
  const KeyOwner window{fabric.device(2),
                        MakeUmrKey(fabric.device(2), bob.pd, fw::AccessMode::kKlm)};
  const uint32_t rkey = window.key | 0x5a;
  const auto umr = fw::UmrSegment().set_fail_unless_free(true).set_mkey_mask(
      kFree | kKey | kLength | kStartAddress | kRemoteWrite);
  const auto context =
      fw::MkeyContext().set_mkey_7_0(0x5a).set_start_addr(0x1000).set_len(8).set_rw(true);
  EXPECT_OK(Bind(rkey, umr, context).status());
  Must(alice.qp.Write(Inline("abcdefgh"), {0x1000, rkey}));
  EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(std::string(&bob.memory[100], &bob.memory[103]) +
                std::string(bob.memory.data(), &bob.memory[5]),
            "abcdefgh");

  PostRaw(bob.qp, fw::WqeOpcode::kUmr, {}, {.immediate = rkey},
          fw::UmrSegment().set_mkey_mask(kFree), fw::MkeyContext().set_free(true));
  EXPECT_OK(bob.Wait().status());
  Must(alice.qp.Write(Inline("x"), {0x1000, rkey}));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteAccess);
  EXPECT_THAT(fabric.reports().front().rule, HasSubstr("the key is free"));
}

TEST_F(Queues, AnOrdinaryQpCannotGiveAKeyPageAddresses) {
  const KeyOwner pages{fabric.device(2),
                       MakeUmrKey(fabric.device(2), bob.pd, fw::AccessMode::kMtt)};
  EXPECT_EQ(Bind(pages.key, {}, {}).syndrome, fw::Syndrome::kWindowBind);
  EXPECT_THAT(fabric.reports().back().rule,
              HasSubstr("only a QP with fre may give page addresses"));
}

TEST_F(Queues, ARegionWithoutUmrEnCannotBeChanged) {
  const auto context = fw::MkeyContext()
                           .set_access_mode_1_0(fw::AccessMode::kKlm)
                           .set_free(true)
                           .set_qpn(fw::kNoQpn)
                           .set_pd(bob.pd.number())
                           .set_translations_octword_size(4);
  const auto made = Do(ChannelOf(fabric.device(2)), fw::CreateMkey().set_mkc(context));
  const KeyOwner fixed{fabric.device(2), made.mkey_index() << 8};
  EXPECT_EQ(Bind(fixed.key, {}, {}).syndrome, fw::Syndrome::kWindowBind);
  EXPECT_THAT(fabric.reports().back().rule, HasSubstr("without umr_en"));
}

TEST_F(Queues, AccessBitsCountOnlyWithPgAccess) {
  const auto page = Must(channel.AllocateDma(4096));
  for (const bool pg_access : {false, true}) {
    const auto context = fw::MkeyContext()
                             .set_access_mode_1_0(fw::AccessMode::kMtt)
                             .set_lr(true)
                             .set_qpn(fw::kNoQpn)
                             .set_pd(alice.pd.number())
                             .set_len(8)
                             .set_log_page_size(12)
                             .set_translations_octword_size(1);
    const auto create =
        fw::CreateMkey().set_pg_access(pg_access).set_translations_octword_actual_size(1).set_mkc(
            context);
    const KeyOwner key{fabric.device(1),
                       Do(channel, create, ListBytes({fw::Be64(page->iova), 0})).mkey_index() << 8};
    Must(alice.qp.Write(Sge{0, 8, key.key}, bob.mr.Remote()));
    EXPECT_EQ(alice.Wait().ok(), !pg_access);
  }
}

TEST(Garbage, RandomWqesGetErrorCompletionsAndHarmNothing) {
  Fabric fabric({.strict = false});
  auto [alice, bob] =
      fabric.ConnectedPair({.qp = {.receive_depth = 0}, .connect = {.rnr_retry = 0}});
  int failed = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    Must(alice.qp.Write(Inline(alice.memory.data(), 92), bob.mr.Remote(), {.more = true}));
    uint8_t* wqe = SendRingOf(alice.qp);
    FillRandom({wqe + 16, 112}, seed);
    wqe[3] = seed % 0x30;
    alice.qp.Ring();
    failed += alice.Wait().ok() ? 0 : 1;
    Must(alice.qp.Reset());
    Must(bob.qp.Reset());
    Connect(alice, bob, {.rnr_retry = 0});
  }
  EXPECT_GT(failed, 450);
  EXPECT_EQ(std::ranges::count(bob.memory, 0), bob.memory.size());
}

}  // namespace
}  // namespace wick::testing
