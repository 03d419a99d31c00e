// A card of two ports, with a physical function on each.
#include <linux/pci_regs.h>

#include <list>
#include <set>

#include "support/raw.h"

namespace wick::testing {
namespace {

using ::testing::HasSubstr;

constexpr uint32_t kBytes = 1 << 20;

// Two nodes, each with one such card. A rail joins their ports of the same index.
class TwoPorts : public ::testing::TestWithParam<emu::LinkType> {
 protected:
  struct Rail {
    Endpoint sender, receiver;
  };

  TwoPorts() {
    // No work starts before a poll, so both rails have theirs when the first packet leaves.
    emu::FunctionOptions options = fabric_.default_function();
    options.adapter.fetch = emu::WqeFetch::kLate;
    for (auto& functions : nodes_) {
      const uint32_t node = Must(fabric_.host().AddNodeWithPorts(2, options));
      for (uint32_t i = 0; i < 2; ++i) {
        functions.push_back(Must(Device::Open(Must(fabric_.host().OpenFunction(node, i)), {})));
        Must(functions.back().WaitForPort());
      }
    }
  }

  Rail& AddRail(uint32_t from_port, uint32_t to_port) {
    Rail& rail =
        rails_.emplace_back(Rail{Endpoint(nodes_[0][from_port]), Endpoint(nodes_[1][to_port])});
    Connect(rail.sender, rail.receiver);
    FillRandom(rail.sender.memory, rails_.size());
    return rail;
  }

  static void Start(Rail& rail) {
    Must(rail.sender.qp.Write(rail.sender.mr.Slice(0, kBytes), rail.receiver.mr.Remote()));
  }

  static void ExpectArrival(Rail& rail) {
    EXPECT_OK(rail.sender.Wait().status());
    EXPECT_TRUE(SameBytes(rail.sender, 0, rail.receiver, 0, kBytes));
  }

  Fabric fabric_{{.link = GetParam()}};
  std::array<std::vector<Device>, 2> nodes_;
  std::list<Rail> rails_;
};

TEST_P(TwoPorts, MoveDataOnBothAtOnce) {
  Rail &first = AddRail(0, 0), &second = AddRail(1, 1);
  Start(first);
  Start(second);
  fabric_.host().fabric().Run(/*rounds=*/2);
  for (const Rail* rail : {&first, &second}) {
    EXPECT_TRUE(SameBytes(rail->sender, 0, rail->receiver, 0, 1024));
    EXPECT_FALSE(SameBytes(rail->sender, 0, rail->receiver, 0, kBytes));
  }
  ExpectArrival(first);
  ExpectArrival(second);
  for (const Device& device : nodes_[0]) {
    const auto sent = Do(ChannelOf(device), fw::QueryVportCounter()).transmitted_ib_unicast();
    EXPECT_NEAR(sent.octets(), kBytes, kBytes * 0.1);
  }
  EXPECT_THAT(fabric_.Violations(), IsEmpty());
}

TEST_P(TwoPorts, EachReachesEitherPortOfItsPeer) {
  for (Rail* rail : {&AddRail(0, 1), &AddRail(1, 0)}) {
    Start(*rail);
    ExpectArrival(*rail);
  }
}

TEST_P(TwoPorts, ReachEachOtherOverTheFabricDespiteLoss) {
  Rail rail{Endpoint(nodes_[0][0]), Endpoint(nodes_[0][1])};
  Connect(rail.sender, rail.receiver);
  FillRandom(rail.sender.memory, 1);
  const auto loss = fabric_.Inject("drop=0.02");
  Start(rail);
  ExpectArrival(rail);
  EXPECT_GT(loss.times_fired(), 0);
}

TEST_P(TwoPorts, ShareASystemImageGuidAndNoOtherAddress) {
  const auto context = [&](uint32_t node, uint32_t port) {
    return Do(ChannelOf(nodes_[node][port]), fw::QueryNicVportContext()).nic_vport_context();
  };
  EXPECT_EQ(context(0, 0).system_image_guid(), context(0, 1).system_image_guid());
  EXPECT_NE(context(0, 0).system_image_guid(), context(1, 0).system_image_guid());
  EXPECT_NE(context(0, 0).node_guid(), context(0, 1).node_guid());
  EXPECT_NE(context(0, 0).permanent_address(), context(0, 1).permanent_address());
  std::set<Gid> gids;
  for (auto& functions : nodes_) {
    for (Device& device : functions) gids.insert(Must(device.WaitForPort()).gid);
  }
  EXPECT_EQ(gids.size(), 4);
  EXPECT_EQ(fabric_.adapter(1).ConfigRead(PCI_HEADER_TYPE, 1), 0x80);
}

TEST_P(TwoPorts, ResettingOneFunctionLeavesTheOtherAtWork) {
  Rail& rail = AddRail(1, 1);
  Start(rail);
  for (uint32_t node : {1, 2}) fabric_.adapter(node).Reset();
  ExpectArrival(rail);
}

INSTANTIATE_TEST_SUITE_P(Links, TwoPorts,
                         ::testing::Values(emu::LinkType::kInfiniBand, emu::LinkType::kRoce));

TEST(Card, PortsAndFunctionsThatCannotExistAreRefused) {
  Fabric fabric;
  EXPECT_THAT(fabric.host().AddNodeWithPorts(3).status().message(), HasSubstr("one port or two"));
  EXPECT_EQ(fabric.host().AddNode(), 1);
  EXPECT_THAT(fabric.host().OpenFunction(1, 1).status().message(), HasSubstr("no function 1"));
  Fabric cabled({.topology = "fat-tree:16"});
  EXPECT_THAT(cabled.host().AddNodeWithPorts(2).status().message(), HasSubstr("at most 1"));
}

}  // namespace
}  // namespace wick::testing
