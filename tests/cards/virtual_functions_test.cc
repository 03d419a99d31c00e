// Our driver as the physical function, and on each virtual one.
#include "wick/virtual_functions.h"

#include <linux/pci_regs.h>

#include "cards/card_support.h"
#include "driver/ethernet_support.h"
#include "support/raw.h"

namespace wick::testing {
namespace {

struct SharedCard {
  explicit SharedCard(emu::LinkType link) : fabric({.link = link, .virtual_functions = 8}) {}

  Device Open(uint32_t function) { return fabric.OpenFunction(1, 1 + function); }

  Fabric fabric;
  Device& physical = fabric.AddDevice();
  Device& other_node = fabric.AddDevice();
  std::optional<VirtualFunctions> functions = Must(VirtualFunctions::Enable(physical, 8));
};

using Functions = OnEitherLink;
WICK_ON_EITHER_LINK(Functions);

TEST_P(Functions, EachReachesItsNeighbourItsPhysicalFunctionAndAnotherNode) {
  SharedCard card(GetParam());
  std::vector<Device> devices;
  devices.reserve(8);
  for (uint32_t function = 0; function < 8; ++function) devices.push_back(card.Open(function));
  for (size_t i = 0; i < 8; ++i) {
    EXPECT_TRUE(devices[i].info().virtual_function);
    for (const Device* far : {&devices[(i + 1) % 8], &card.physical, &card.other_node})
      EXPECT_EQ(Connection(devices[i], *far).Write(), kDelivered);
  }
  EXPECT_THAT(card.fabric.Violations(), IsEmpty());
}

TEST_P(Functions, ThePhysicalFunctionSuppliesTheirPagesAndGetsThemBack) {
  SharedCard card(GetParam());
  const auto pages = [&] { return card.fabric.adapter(1).counters().firmware_pages; };
  const uint64_t with = pages();
  card.functions.reset();
  EXPECT_LT(pages(), with);
  EXPECT_THROW(card.Open(0), Error);
  card.functions = Must(VirtualFunctions::Enable(card.physical, 8));
  EXPECT_EQ(pages(), with);
  EXPECT_ERROR(VirtualFunctions::Enable(card.physical, 1), "enabled already");
  EXPECT_ERROR(VirtualFunctions::Enable(card.other_node, 9), "from 1 to 8");
}

TEST_P(Functions, AnothersKeysOpenNothing) {
  SharedCard card(GetParam());
  const Device owner = card.Open(0), neighbour = card.Open(1);
  Endpoint victim(owner);
  FillRandom(victim.memory, 1);
  const std::vector<uint8_t> secret = victim.memory;

  Connection sender(neighbour, card.other_node);
  Must(sender.near.qp.Write(victim.mr.Slice(0, 64), sender.far.mr.Remote()));
  EXPECT_EQ(sender.near.Wait().syndrome, fw::Syndrome::kLocalProtection);

  Connection receiver(card.other_node, neighbour);
  Must(receiver.near.qp.Write(receiver.near.mr.Slice(0, 64), victim.mr.Remote()));
  EXPECT_EQ(receiver.near.Wait().syndrome, fw::Syndrome::kRemoteAccess);
  EXPECT_TRUE(victim.memory == secret);
}

TEST_P(Functions, AnothersQueuesAndSettingsAreOutOfReach) {
  SharedCard card(GetParam());
  const Device owner = card.Open(0), neighbour = card.Open(1);
  Connection victim(owner, card.other_node);
  const auto is_refused = [&](const auto& command) {
    return Try(ChannelOf(neighbour), command).status() != fw::CommandStatus::kOk;
  };
  EXPECT_TRUE(is_refused(fw::DestroyQp().set_qpn(victim.near.qp.number())));
  EXPECT_TRUE(is_refused(fw::DisableHca().set_function_id(1)));
  EXPECT_TRUE(is_refused(fw::ModifyNicVportContext().set_other_vport(true).set_vport_number(1)));
  EXPECT_ERROR(VirtualFunctions::Enable(neighbour, 1), "SR-IOV");
  EXPECT_EQ(victim.Write(), kDelivered);
}

TEST_P(Functions, MemoryMappedForOneIsOutOfAnothersReach) {
  constexpr uint64_t kIova = BareFunction::kIova;
  SharedCard card(GetParam());
  const auto page = Must(internal::Mapping::Anonymous(4096));
  const auto owner = Must(card.fabric.host().OpenFunction(1, 1));
  const auto neighbour = Must(card.fabric.host().OpenFunction(1, 2));
  Must(owner->MapDma(page.bytes(), 4096, kIova, true));
  fw::Store(page.bytes(), fw::CommandEntry().set_type(fw::kCommandEntryType).set_ownership(true));

  // A firmware that can reach its command queue hands the entry back.
  const auto reaches_page = [&](PciFunction& function) {
    card.fabric.RunFor(absl::Seconds(1));
    function.WriteConfig(PCI_COMMAND, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
    function.WriteRegister(fw::reg::kCommandQueueHigh, kIova >> 32);
    function.WriteRegister(fw::reg::kCommandQueueLow, 0);
    card.fabric.RunFor(absl::Seconds(1));
    function.WriteRegister(fw::reg::kCommandDoorbell, 1);
    card.fabric.RunFor(absl::Seconds(1));
    return !fw::Load<fw::CommandEntry>(page.bytes()).ownership();
  };
  EXPECT_FALSE(reaches_page(*neighbour));
  EXPECT_TRUE(reaches_page(*owner));
}

TEST_P(Functions, ResettingOneDisturbsNoOther) {
  SharedCard card(GetParam());
  Connection steady(card.Open(0), card.other_node), physical(card.physical, card.other_node);
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(Connection(card.Open(1), card.other_node).Write(), kDelivered);
    card.fabric.host().AdapterOf(1, 2).Reset();
    EXPECT_EQ(steady.Write(), kDelivered);
    EXPECT_EQ(physical.Write(), kDelivered);
  }
  for (const uint32_t function : {0, 1})
    EXPECT_EQ(card.fabric.host().AdapterOf(1, function).counters().retransmits, 0);
}

TEST_P(Functions, OneTakesTheGuidThatItIsGivenAndFollowsTheCable) {
  SharedCard card(GetParam());
  Must(card.functions->Configure(3, {.guid = 0x1122334455667788}));
  EXPECT_EQ(Must(card.functions->Query(3)).guid, 0x1122334455667788);
  EXPECT_ERROR(card.functions->Configure(8, {}), "from 0 to 7");
  const Device device = card.Open(3);
  EXPECT_EQ(device.info().node_guid, 0x1122334455667788);
  EXPECT_EQ(Connection(card.other_node, device).Write(), kDelivered);
  card.fabric.CutLink(1);
  EXPECT_FALSE(IsActive(device));
}

TEST(EmbeddedSwitch, AVlanIsAddedOnTheWayOutAndKeepsOthersAway) {
  constexpr Mac kGiven = {2, 1, 2, 3, 4, 5};
  SharedCard card(emu::LinkType::kRoce);
  Must(card.functions->Configure(0, {.mac = kGiven, .vlan = 7}));
  Must(card.functions->Configure(1, {.vlan = 7}));
  Must(card.functions->Configure(2, {.vlan = 8}));
  Device tagged = card.Open(0);
  EXPECT_EQ(Must(tagged.QueryPort()).mac, kGiven);
  EXPECT_EQ(Connection(tagged, card.Open(1)).Write(), kDelivered);
  EXPECT_EQ(Connection(tagged, card.Open(2)).Write(), fw::Syndrome::kRetriesExceeded);
  EXPECT_EQ(Connection(card.Open(3), tagged).Write(), fw::Syndrome::kRetriesExceeded);

  Station inside(tagged), outside(card.other_node);
  const Rule on_vlan = Must(Rule::Steer(outside.port, {.vlan = 7}, outside.rx));
  const Rule any = Must(Rule::Steer(inside.port, {.protocol = IpProtocol::kUdp}, inside.rx));
  Must(inside.tx.Send(Must(UdpFrame(inside.At(1), outside.At(2), Octets(100)))));
  EXPECT_EQ(Must(outside.rx.Wait(absl::Seconds(1))).udp_payload().size(), 100);

  const Octets answer = Must(UdpFrame(outside.At(2), inside.At(1), Octets(100)));
  Must(outside.tx.Send(answer));
  for (const uint16_t vlan : {8, 7}) Must(outside.tx.Send(Must(TaggedFrame(answer, vlan))));
  EXPECT_EQ(Must(inside.rx.Wait(absl::Seconds(1))).bytes().size(), answer.size());
  EXPECT_THAT(inside.Tags(), IsEmpty());
}

}  // namespace
}  // namespace wick::testing
