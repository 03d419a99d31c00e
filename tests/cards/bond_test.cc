// Our driver's bond, on the firmware's LAG commands.
#include "wick/bond.h"

#include "cards/card_support.h"
#include "support/raw.h"

namespace wick::testing {
namespace {

class Bonds : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_THAT(fabric.Violations(), IsEmpty()); }

  // The port by which a write leaves: 1 or 2, or 3 for both.
  int PortOf(Connection& connection) {
    const auto sent = [&](uint32_t function) {
      return fabric.host().AdapterOf(1, function).traffic().octets_sent;
    };
    const std::array before = {sent(0), sent(1)};
    EXPECT_EQ(connection.Write(), kDelivered);
    return (sent(0) != before[0] ? 1 : 0) + (sent(1) != before[1] ? 2 : 0);
  }

  void Mend(Bond& bond, uint32_t port) {
    fabric.MendLink(1, port);
    Must((port == 1 ? first : second).WaitForPort());
    Must(bond.Progress());
  }

  Fabric fabric{{.link = emu::LinkType::kRoce, .ports = 2}};
  const Device& first = fabric.AddDevice();
  const Device second = fabric.OpenFunction(1, 1);
  const Device& peer = fabric.AddDevice();
};

TEST_F(Bonds, TrafficSurvivesTheLossOfEachPortInTurn) {
  for (const BondMode mode : {BondMode::kActiveBackup, BondMode::kHashed}) {
    Bond bond = Must(Bond::Create(first, second, mode));
    Connection out(bond.device(), peer), in(peer, bond.device());
    for (const int port : {1, 2, 1}) {
      fabric.CutLink(1, port);
      Must(bond.Progress());
      EXPECT_EQ(PortOf(out), 3 - port);
      EXPECT_EQ(in.Write(), kDelivered);
      Mend(bond, port);
    }
  }
}

TEST_F(Bonds, AQpGoesBackToItsAffinity) {
  Bond bond = Must(Bond::Create(first, second, BondMode::kHashed));
  Connection connection(bond.device(), peer);
  for (const int port : {2, 1}) {
    Must(bond.SetAffinity(connection.near.qp, port));
    EXPECT_EQ(PortOf(connection), port);
  }
  fabric.CutLink(1, 1);
  Must(bond.Progress());
  EXPECT_EQ(bond.PortFor(1), 2);
  EXPECT_EQ(PortOf(connection), 2);
  Mend(bond, 1);
  EXPECT_EQ(PortOf(connection), 1);
  EXPECT_ERROR(bond.SetAffinity(connection.near.qp, 3), "port");
}

TEST_F(Bonds, AHashedBondUsesBothPorts) {
  const Bond bond = Must(Bond::Create(first, second, BondMode::kHashed));
  int used = 0;
  for (int i = 0; i < 4; ++i) {
    Connection connection(bond.device(), peer);
    used |= PortOf(connection);
  }
  EXPECT_EQ(used, 3);
}

// Linux moves every address to another index when an active-backup bond changes its port.
TEST_F(Bonds, AQpFollowsItsAddressToAnotherIndex) {
  Connection connection(first, peer);
  ControlChannel& channel = ChannelOf(first);
  const fw::RoceAddress address = Do(channel, fw::QueryRoceAddress()).roce_address();
  Do(channel, fw::SetRoceAddress());
  Do(channel, fw::SetRoceAddress().set_roce_address_index(4).set_roce_address(address));
  EXPECT_EQ(connection.Write(), kDelivered);
  Do(channel, fw::SetRoceAddress().set_roce_address_index(4));
  EXPECT_EQ(connection.Write(), fw::Syndrome::kRetriesExceeded);
}

TEST_F(Bonds, WithNoLinkLeftRetriesRunOut) {
  Bond bond = Must(Bond::Create(first, second, BondMode::kActiveBackup));
  Connection connection(bond.device(), peer);
  for (const uint32_t port : {1, 2}) fabric.CutLink(1, port);
  Must(bond.Progress());
  EXPECT_EQ(connection.Write(), fw::Syndrome::kRetriesExceeded);
}

TEST_F(Bonds, OnlyTheTwoPortsOfOneCardBond) {
  EXPECT_ERROR(Bond::Create(first, peer, BondMode::kHashed), "card");
  EXPECT_ERROR(Bond::Create(second, first, BondMode::kHashed), "in order");
}

}  // namespace
}  // namespace wick::testing
