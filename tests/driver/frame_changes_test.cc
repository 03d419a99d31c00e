// Rules that change frames or act on sent ones, on whichever Ethernet device $WICK_DEVICE names.
#include "driver/ethernet_support.h"

namespace wick::testing {
namespace {

class Changes : public ::testing::Test {
 protected:
  static Match ToPort(uint16_t port) {
    return {.ethertype = 0x800, .protocol = IpProtocol::kUdp, .destination_port = port};
  }
  void Send(uint16_t port) {
    Must(self.tx.Send(Must(UdpFrame(self.At(1), self.At(port), payload))));
  }
  Frame Next() { return Must(self.rx.Wait(absl::Seconds(10))); }

  Device device = OpenEthernet();
  Station self{device};
  const Octets payload = Octets(41, 7);
};

TEST_F(Changes, RewritesKeepBothChecksums) {
  const FrameChanges changes = {.source_mac = Mac{2, 3, 4, 5, 6, 7},
                                .destination_ip = Ip("10.1.2.3"),
                                .destination_port = 0x1234,
                                .time_to_live = 9,
                                .dscp = 46};
  const Rule rule =
      Must(Rule::Steer(self.port, ToPort(7), self.rx, {.tag = 5, .changes = changes}));
  Send(7);
  const Frame frame = Next();
  EXPECT_EQ(frame.tag(), 5);
  EXPECT_EQ(Copy(frame.udp_payload()), payload);  // Empty if a checksum is wrong.
  EXPECT_EQ(Copy(frame.bytes().subspan(6, 10)), FromHex("020304050607080045b8"));
  EXPECT_EQ(frame.bytes()[22], 9);
  EXPECT_EQ(Copy(frame.bytes().subspan(30, 8)), FromHex("0a01020300011234"));
}

TEST_F(Changes, ATaggedFrameEntersATunnelAndLeavesIt) {
  const VxlanTunnel tunnel = {self.At(0), self.At(0), 0xabcdef};
  const Rule enter = Must(Rule::PassSent(self.port, ToPort(7),
                                         {.changes = {.push_vlan = 100, .enter_tunnel = tunnel}}));
  const Rule whole = Must(Rule::Steer(self.port, ToPort(4789), self.rx, {.priority = 2}));
  const Rule other = Must(Rule::Drop(self.port, {}, {.vxlan = VxlanMatch{.vni = 0xabcdee}}));
  Send(7);
  const Octets inside = Copy(Next().udp_payload());
  ASSERT_EQ(inside.size(), 8 + kUdpPayloadOffset + kVlanTagSize + payload.size());
  EXPECT_EQ(Copy(Bytes(inside).first(8)), FromHex("08000000abcdef00"));
  EXPECT_EQ(Copy(Bytes(inside).subspan(8 + 12, 4)), FromHex("81000064"));

  const Rule leave = Must(Rule::Steer(self.port, {}, self.rx,
                                      {.priority = 1,
                                       .vxlan = VxlanMatch{0xabcdef, {.vlan = 100}},
                                       .changes = {.leave_tunnel = true, .pop_vlan = true}}));
  Send(7);
  const Frame frame = Next();
  EXPECT_EQ(frame.bytes().size(), kUdpPayloadOffset + payload.size());
  EXPECT_EQ(Copy(frame.udp_payload()), payload);
}

TEST_F(Changes, SentFramesAreDroppedWhileTheRuleLasts) {
  const Rule first = Must(Rule::Steer(self.port, ToPort(7), self.rx, {.tag = 7}));
  const Rule second = Must(Rule::Steer(self.port, ToPort(8), self.rx, {.tag = 8}));
  {
    const Rule drop = Must(Rule::DropSent(self.port, ToPort(7), {.counted = true}));
    Send(7);
    Send(8);
    EXPECT_EQ(Next().tag(), 8);
    EXPECT_EQ(Must(drop.QueryCounters()).packets, 1);
  }
  Send(7);
  EXPECT_EQ(Next().tag(), 7);
}

TEST_F(Changes, MistakesAreNamed) {
  const auto steer = [&](const Match& match, const FrameChanges& changes) {
    return Rule::Steer(self.port, match, self.rx, {.changes = changes});
  };
  EXPECT_ERROR(steer(ToPort(7), {.source_ip = Ip("fe80::1")}), "must name its IP version");
  EXPECT_ERROR(steer({}, {.source_port = 1}), "must name TCP or UDP");
  EXPECT_ERROR(steer({}, {.time_to_live = 1}), "must name an IP version");
  EXPECT_ERROR(steer(ToPort(7), {.dscp = 64}), "DSCP");
  EXPECT_ERROR(steer({}, {.pop_vlan = true}), "needs a match on a VLAN");
  EXPECT_ERROR(steer({}, {.leave_tunnel = true}), "needs the option vxlan");
  EXPECT_ERROR(steer({}, {.push_vlan = 1}), "for sent ones");
  EXPECT_ERROR(Rule::PassSent(self.port, {}, {.changes = {.push_vlan = 4095}}), "VLAN id");
  EXPECT_ERROR(Rule::PassSent(self.port, {}, {.tag = 1}), "only a received frame");
  EXPECT_ERROR(Rule::DropSent(self.port, {}, {.changes = {.push_vlan = 1}}), "cannot change");
  EXPECT_ERROR(Rule::Drop(self.port, ToPort(7), {.vxlan = VxlanMatch{}}), "port 4789");
  EXPECT_ERROR(Rule::Drop(self.port, {}, {.vxlan = VxlanMatch{.vni = 1 << 24}}), "VNI");
}

TEST(OldAdapter, NamesTheCapabilityThatAChangeNeeds) {
  Device device = Must(OpenDevice("emu:model=cx4"));
  Station self(device);
  EXPECT_ERROR(Rule::PassSent(self.port, {}, {.changes = {.push_vlan = 1}}), "push_vlan");
  EXPECT_ERROR(Rule::Steer(self.port, {}, self.rx, {.changes = {.source_mac = Mac{2}}}),
               "max_modify_header_actions");
}

}  // namespace
}  // namespace wick::testing
