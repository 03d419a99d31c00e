// The wire format, judged by captures of real adapters.
#include "support/raw.h"
#include "support/records.h"
#include "wick/emu/capture.h"
#include "wick/emu/frame.h"
#include "wick/emu/route.h"

namespace wick::testing {
namespace {

using emu::Operation;
using emu::ParsedFrame;
using Frame = std::vector<uint8_t>;
using Verdict = ParsedFrame::Verdict;

emu::TransportHeaders HeadersOf(const emu::Packet& packet) {
  emu::TransportHeaders headers;
  ReadTransport(packet, headers);
  return headers;
}

// Builds a frame from decoded fields alone. Lengths, padding, checksums and CRCs are computed.
Frame Rebuild(const emu::Route& route, const emu::Packet& parsed) {
  emu::TransportHeaders headers = HeadersOf(parsed);
  const emu::Bth bth = headers.bth;
  headers.bth = emu::Bth()
                    .set_opcode(bth.opcode())
                    .set_solicited(bth.solicited())
                    .set_migrated(bth.migrated())
                    .set_pkey(bth.pkey())
                    .set_becn(bth.becn())
                    .set_dest_qpn(bth.dest_qpn())
                    .set_ack_request(bth.ack_request())
                    .set_psn(bth.psn());
  emu::Packet packet{};
  packet.payload = parsed.payload;
  packet.payload_size = parsed.payload_size;
  emu::RouteHeader(route).CopyTo(packet);
  WriteTransport(headers, packet);
  SealRoute(packet);
  return ToFrame(packet);
}

class Captures : public EvidenceTest {
 protected:
  static emu::Capture Open(const std::string& name) {
    return Must(emu::ReadCapture(PathOf("captures/" + name)));
  }
};

TEST_F(Captures, EveryPacketParsesAndIsRebuiltByteForByte) {
  size_t files = 0;
  for (const Row& source : Table("captures/SOURCES.tsv")) {
    SCOPED_TRACE(source.at("file"));
    ++files;
    const emu::Capture capture = Open(source.at("file"));
    EXPECT_EQ(capture.frames.size(), Number(source.at("packets")));
    size_t good = 0;
    for (const Frame& frame : capture.frames) {
      const ParsedFrame parsed(capture.link, frame);
      ASSERT_THAT(parsed.verdict(), ::testing::AnyOf(Verdict::kGood, Verdict::kBadIcrc));
      emu::Route route = ParseRoute(parsed.packet());
      Frame expected = frame;
      if (parsed.verdict() == Verdict::kGood) {
        ++good;
      } else {
        // The port was rewritten before the capture. The notes give the one that was sent, and
        // then that of acknowledgements if it differs.
        const std::string& notes = source.at("notes");
        const bool is_ack = HeadersOf(parsed.packet()).operation() == Operation::kAck;
        route.udp_source_port =
            Number(notes.substr(is_ack ? notes.rfind("0x") : notes.find("0x"), 6));
        fw::Store(&expected[parsed.packet().transport_offset - 8], fw::Be16(route.udp_source_port));
      }
      ASSERT_EQ(Rebuild(route, parsed.packet()), expected);
    }
    EXPECT_EQ(good, Number(source.at("icrc_matches_as_captured")));
    if (capture.link == emu::LinkType::kInfiniBand) {
      EXPECT_EQ(good, Number(source.at("vcrc_matches")));
    }
  }
  EXPECT_EQ(files, 9);
}

TEST_F(Captures, NoDamageToAFrameGoesUnnoticedOrOutOfBounds) {
  for (const char* name : {"ib-cx6-rping.pcap", "rocev2-cx5-write-read.pcap"}) {
    const emu::Capture capture = Open(name);
    const Frame& frame = capture.frames[7];
    for (size_t size = 0; size < frame.size(); ++size) {
      const Frame cut(frame.begin(), frame.begin() + static_cast<ptrdiff_t>(size));
      EXPECT_NE(ParsedFrame(capture.link, cut).verdict(), Verdict::kGood) << size;
    }
    const size_t bth = ParsedFrame(capture.link, frame).packet().transport_offset;
    for (size_t bit = 0; bit < frame.size() * 8; ++bit) {
      Frame damaged = frame;
      damaged[bit / 8] ^= 1 << bit % 8;
      const bool is_good = ParsedFrame(capture.link, damaged).verdict() == Verdict::kGood;
      // On Ethernet the ICRC leaves out what routers change.
      const bool is_covered = capture.link == emu::LinkType::kInfiniBand || bit / 8 > bth + 4;
      EXPECT_FALSE(is_good && is_covered) << bit;
    }
  }
}

TEST_F(Captures, OurRequesterSendsWhatTheConnectX6Sent) {
  const emu::Capture capture = Open("ib-cx6-rping.pcap");
  Fabric fabric;
  const Device& device = fabric.AddDevice();
  Frame sent;
  fabric.host().fabric().AddTap(
      [&](emu::Time, Bytes frame) { sent.assign(frame.begin(), frame.end()); });

  int compared = 0;
  for (const Frame& frame : capture.frames) {
    const ParsedFrame parsed(capture.link, frame);
    const emu::TransportHeaders headers = HeadersOf(parsed.packet());
    const bool is_write =
        headers.bth.opcode() == MakeOpcode(emu::Service::kRc, Operation::kWriteOnly);
    if (!is_write && headers.bth.opcode() != MakeOpcode(emu::Service::kRc, Operation::kReadRequest))
      continue;
    const emu::Route route = ParseRoute(parsed.packet());
    Must(fabric.host().fabric().SetLid(1, route.slid));
    Endpoint endpoint(device, {.qp = {.psn = headers.bth.psn()}, .memory_bytes = 4096});
    Must(endpoint.qp.Connect({.qpn = headers.bth.dest_qpn(), .mtu = 4096, .lid = route.dlid}));
    const Sge local = endpoint.mr.Slice(0, headers.length);
    if (is_write) std::ranges::copy(parsed.packet().payload[0], endpoint.memory.begin());
    Must(is_write ? endpoint.qp.Write(local, {headers.address, headers.rkey})
                  : endpoint.qp.Read(local, {headers.address, headers.rkey}));
    EXPECT_EQ(sent, frame);
    ++compared;
  }
  EXPECT_EQ(compared, 20);
}

TEST_F(Captures, OurResponderAcknowledgesAsTheConnectX6Did) {
  const emu::Capture capture = Open("ib-cx6-rping.pcap");
  const ParsedFrame request(capture.link, capture.frames[5]), ack(capture.link, capture.frames[6]);
  Fabric fabric;
  Endpoint endpoint(fabric.AddDevice());
  const emu::Route route = ParseRoute(request.packet());
  Must(fabric.host().fabric().SetLid(1, route.dlid));
  Must(endpoint.qp.Connect({.qpn = ReadBth(ack.packet()).dest_qpn(),
                            .psn = ReadBth(request.packet()).psn(),
                            .mtu = 4096,
                            .lid = route.slid}));
  endpoint.PostReceives(1);
  Frame sent;
  fabric.host().fabric().AddTap(
      [&](emu::Time, Bytes frame) { sent.assign(frame.begin(), frame.end()); });

  emu::Packet packet = request.packet();
  fw::Store(packet.header + packet.transport_offset,
            ReadBth(packet).set_dest_qpn(endpoint.qp.number()));
  fabric.adapter(1).Receive(packet);
  EXPECT_THAT(endpoint.Received(), ::testing::SizeIs(1));
  EXPECT_EQ(sent, capture.frames[6]);
}

TEST(Capture, WhatIsWrittenReadsBackOnEachLink) {
  for (const auto& [link, ipv6, framing] :
       {std::tuple{emu::LinkType::kInfiniBand, false, emu::Framing::kLocal},
        {emu::LinkType::kRoce, false, emu::Framing::kRoceIpv4},
        {emu::LinkType::kRoce, true, emu::Framing::kRoceIpv6}}) {
    const std::string path = ::testing::TempDir() + "wick-" + std::to_string(getpid()) + ".pcap";
    {
      Fabric fabric({.link = link, .ipv6 = ipv6, .pcap = path});
      auto [alice, bob] = fabric.ConnectedPair();
      bob.PostReceives(1);
      alice.Send("hello");
    }
    const emu::Capture capture = Must(emu::ReadCapture(path));
    unlink(path.c_str());
    ASSERT_EQ(capture.frames.size(), 2);
    const ParsedFrame send(link, capture.frames[0]);
    ASSERT_EQ(send.verdict(), Verdict::kGood);
    EXPECT_EQ(send.packet().framing, framing);
    EXPECT_FALSE(ParseRoute(send.packet()).vlan);
    EXPECT_THAT(send.packet().payload[0], ElementsAre('h', 'e', 'l', 'l', 'o'));
  }
  EXPECT_ERROR(emu::ReadCapture("/nonexistent.pcap"), "cannot read /nonexistent.pcap");
}

}  // namespace
}  // namespace wick::testing
