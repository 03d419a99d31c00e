// ARP and IGMP on a port that has no kernel: VLANs, sources, and links that come back.
#include "absl/strings/str_cat.h"
#include "driver/ethernet_support.h"
#include "wick/arp.h"
#include "wick/testing_peer.h"

namespace wick::testing {
namespace {

class HostStack : public EthernetFabric {
 protected:
  // The IGMPv3 records since the last call, each as "VLAN SENDER RECORD GROUP SOURCE...".
  std::vector<std::string> Reports() {
    fabric.RunFor(absl::Milliseconds(1));
    std::vector<std::string> reports;
    for (; seen < peer.frames().size(); ++seen) {
      const Bytes frame = peer.frames()[seen].bytes;
      const internal::LinkHeader link = internal::ReadLinkHeader(frame).value();
      const Bytes packet = frame.subspan(link.size);
      if (link.ethertype != 0x800 || packet[9] != 2) continue;
      const auto address = [&](size_t at) {
        return FormatGid(Ipv4Gid(internal::Get32(&packet[at])));
      };
      constexpr const char* kRecords[] = {"", "is-in", "is-ex", "to-in", "to-ex", "allow", "block"};
      std::string text = absl::StrCat(link.vlan, " ", address(12), " ", kRecords[packet[32]]);
      for (size_t at = 36; at < internal::Get16(&packet[2]); at += 4) text += " " + address(at);
      reports.push_back(text);
    }
    return reports;
  }
  Octets Datagram(const char* source, uint16_t vlan) const {
    return Must(
        TaggedFrame(Must(UdpFrame({Ip(source), 1, peer.Address(1).mac}, group, Octets(20))), vlan));
  }
  void Query(uint16_t vlan) {
    const Octets query = FromHex(
        "01005e00000102000000000908004500002000000000010200000a000001e0000001"
        "1164ee9b0000000000000000");
    peer.Send(vlan != 0 ? Must(TaggedFrame(query, vlan)) : query);
  }
  bool AnswersArp(const char* address, uint16_t vlan = 0) {
    peer.Send(internal::ArpRequest({0x0a000001, peer.Address(1).mac}, Ipv4Of(Ip(address)), vlan));
    const size_t before = peer.frames().size();
    fabric.RunFor(absl::Milliseconds(1));
    return peer.frames().size() > before &&
           internal::ReadLinkHeader(peer.frames().back().bytes).value().vlan == vlan;
  }

  const UdpAddress group = Must(UdpAddress::Parse("232.1.1.1:5000"));
  Peer peer{fabric};
  size_t seen = 0;
  EthernetPort port =
      Must(EthernetPort::Create(fabric.AddDevice(), {.vlan_addresses = {{100, Ip("10.1.0.5")}}}));
  RxQueue queue = Must(RxQueue::Create(port));
};

TEST_F(HostStack, AJoinByVlanAndSourceTakesOnlyThoseFrames) {
  const Rule rule = Must(Rule::Join(port, group, queue, {.vlan = 100, .source = Ip("10.0.0.7")}));
  EXPECT_THAT(Reports(), ElementsAre("100 10.1.0.5 allow 232.1.1.1 10.0.0.7"));
  for (const Octets& frame :
       {Datagram("10.0.0.8", 100), Datagram("10.0.0.7", 999), Datagram("10.0.0.7", 100)})
    peer.Send(frame);
  fabric.RunFor(absl::Milliseconds(1));
  std::array<Frame, 4> frames;
  ASSERT_EQ(queue.PollBatch(frames), 1);
  EXPECT_EQ(frames[0].udp_payload().size(), 20);

  Query(0);
  EXPECT_THAT(Reports(), IsEmpty());
  Query(100);
  EXPECT_THAT(Reports(), ElementsAre("100 10.1.0.5 is-in 232.1.1.1 10.0.0.7"));

  EXPECT_ERROR(Rule::Join(port, group, queue, {.source = group.ip}), "not a host's");
  EXPECT_ERROR(Rule::Join(port, group, queue, {.vlan = 4095}), "VLAN");
  EXPECT_ERROR(Rule::Steer(port, {}, queue, {.vlan = 5}), "are for Join");
}

TEST_F(HostStack, TheSourcesOfAGroupComeAndGo) {
  const auto join = [&](std::optional<Gid> source) {
    return std::optional(Must(Rule::Join(port, group, queue, {.source = source})));
  };
  auto first = join(Ip("10.0.0.1")), second = join(Ip("10.0.0.2")), all = join({});
  first.reset();
  all.reset();
  second.reset();
  EXPECT_THAT(Reports(),
              ElementsAre("0 198.18.0.1 allow 232.1.1.1 10.0.0.1",
                          "0 198.18.0.1 allow 232.1.1.1 10.0.0.1 10.0.0.2",
                          "0 198.18.0.1 to-ex 232.1.1.1", "0 198.18.0.1 to-in 232.1.1.1 10.0.0.2",
                          "0 198.18.0.1 block 232.1.1.1 10.0.0.2"));
}

TEST_F(HostStack, GroupsAreReportedAgainWhenTheLinkComesBack) {
  const Rule rule = Must(Rule::Join(port, group, queue, {.vlan = 7}));
  fabric.RunFor(absl::Seconds(5));
  EXPECT_EQ(Reports().size(), 2);
  fabric.Inject("flap:for=1s");
  // The program only polls, and never asks the device for its events.
  for (const auto end = fabric.elapsed() + absl::Seconds(6); fabric.elapsed() < end;) {
    Frame frame;
    EXPECT_FALSE(queue.Poll(frame));
    Must(port.Serve());
  }
  EXPECT_THAT(Reports(),
              ElementsAre("7 198.18.0.1 to-ex 232.1.1.1", "7 198.18.0.1 to-ex 232.1.1.1"));
}

TEST_F(HostStack, ArpIsAnsweredOnEachVlanForItsAddress) {
  EXPECT_TRUE(AnswersArp("198.18.0.1"));
  EXPECT_TRUE(AnswersArp("198.18.0.1", 200));
  EXPECT_TRUE(AnswersArp("10.1.0.5", 100));
  EXPECT_FALSE(AnswersArp("10.1.0.5"));
  EXPECT_FALSE(AnswersArp("198.18.0.1", 100));
  EXPECT_EQ(Must(port.ResolveOnVlan(100, peer.Address(1).ip)), peer.Address(1).mac);
  EXPECT_EQ(internal::SenderOf(peer.frames().back().bytes).value().address, 0x0a010005);
  EXPECT_ERROR(port.ResolveOnVlan(100, Ip("10.1.0.6")), "on VLAN 100");
  EXPECT_ERROR(EthernetPort::Create(port.device(), {.vlan_addresses = {{5, group.ip}}}),
               "vlan_addresses");
}

TEST_F(HostStack, ACatchAllDropSilencesNeitherArpNorIgmp) {
  const Rule joined = Must(Rule::Join(port, group, queue, {.priority = 2}));
  for (const uint8_t priority : {0, 2, 7}) {
    const Rule drop = Must(Rule::Drop(port, {}, {.priority = priority, .counted = true}));
    EXPECT_TRUE(AnswersArp("198.18.0.1"));
    Reports();
    Query(0);
    EXPECT_EQ(Reports().size(), 1);
    peer.Send(Datagram("10.0.0.1", 1));
    fabric.RunFor(absl::Milliseconds(1));
    Frame frame;
    EXPECT_EQ(queue.Poll(frame), priority != 0);
    EXPECT_EQ(Must(drop.QueryCounters()).packets, priority == 0 ? 1 : 0);
  }
  const Rule on_purpose = Must(Rule::Drop(port, {.ethertype = 0x806}));
  EXPECT_FALSE(AnswersArp("198.18.0.1"));
}

TEST_F(HostStack, EveryPortIsServedWhileAnyOneWaits) {
  const EthernetPort other = Must(EthernetPort::Create(fabric.AddDevice()));
  const absl::Duration start = fabric.elapsed();
  EXPECT_EQ(Must(port.Resolve(other.ip())), other.mac());
  EXPECT_LT(fabric.elapsed() - start, absl::Milliseconds(1));
}

}  // namespace
}  // namespace wick::testing
