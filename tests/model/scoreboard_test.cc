// The model's transactions, and a scoreboard that is given them again as a design might make them.
#include "wick/emu/scoreboard.h"

#include "support/support.h"
#include "wick/emu/transport_headers.h"

namespace wick::testing {
namespace {

using Kind = emu::Transaction::Kind;
using Purpose = emu::Transaction::Purpose;

struct Seen {
  emu::Transaction View() const {
    emu::Transaction view = head;
    view.bytes = bytes;
    return view;
  }

  emu::Transaction head;
  std::vector<uint8_t> bytes;
};
using Stream = std::vector<Seen>;

class Transactions : public ::testing::Test {
 protected:
  Transactions() {
    for (int node = 0; node < 2; ++node) fabric.AddDevice();
  }

  static std::vector<std::string> Outline(const Stream& stream) {
    std::vector<std::string> lines;
    for (const auto& [head, bytes] : stream) {
      if (head.purpose == Purpose::kDoorbellRecord) continue;
      lines.push_back(std::string(ToString(head.kind)) + " " + ToString(head.purpose));
    }
    lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
    return lines;
  }

  static Stream::iterator Find(Stream& stream, Kind kind, Purpose purpose = Purpose::kNone,
                               int skipped = 0) {
    const auto found = std::ranges::find_if(stream, [&](const Seen& each) {
      return each.head.kind == kind && each.head.purpose == purpose && skipped-- == 0;
    });
    if (found == stream.end()) throw std::runtime_error("the model made no such transaction");
    return found;
  }

  // Scores a copy of the node's transactions, edited by `change`, as the design's. Gives the field
  // that differs, or "none".
  std::string Verdict(uint32_t node, const std::function<void(Stream&)>& change) {
    Stream design = streams[node];
    change(design);
    for (const Seen& each : design) scoreboard.FromDesign(each.View());
    for (const Seen& each : streams[node]) scoreboard.FromModel(each.View());
    const std::optional<emu::Difference> found = scoreboard.Compare();
    text = found ? found->text : "";
    return found ? found->field : "none";
  }

  // Two sends of three packets each, to a receiver that is armed.
  void SendTwo() {
    auto [alice, bob] = fabric.ConnectedPair({.connect = {.mtu = 1024}});
    FillRandom(alice.memory, 1);
    for (const size_t at : {0, 8192}) Must(bob.qp.Receive(bob.mr.Slice(at, 4096)));
    bob.cq.Arm();
    streams.clear();
    for (const size_t at : {0, 8192}) Must(alice.qp.Send(alice.mr.Slice(at, 3000)));
    fabric.RunUntilIdle(absl::Seconds(1));
    const auto until_now = streams;
    { const auto gone = std::pair(std::move(alice), std::move(bob)); }
    streams = until_now;
  }

  template <class Layout>
  static void Edit(Seen& seen, const std::function<void(Layout&)>& change, size_t offset = 0) {
    auto value = fw::Load<Layout>(&seen.bytes[offset]);
    change(value);
    fw::Store(&seen.bytes[offset], value);
  }

  std::map<uint32_t, Stream> streams;
  Fabric fabric{{.transactions = [this](const emu::Transaction& each) {
    streams[each.node].push_back({each, {each.bytes.begin(), each.bytes.end()}});
  }}};
  emu::Scoreboard scoreboard;
  std::string text;
};

TEST_F(Transactions, ARepeatedWriteIsReportedEachTime) {
  auto [alice, bob] = fabric.ConnectedPair();
  for (int i = 0; i < 3; ++i) {
    fw::Store(alice.memory.data(), uint64_t{100} + i);
    streams.clear();
    Must(alice.qp.Write(alice.mr.Slice(0, 8), bob.mr.Remote()));
    EXPECT_OK(alice.Wait().status());
    EXPECT_THAT(Outline(streams[1]), ::testing::IsSupersetOf({"read payload", "packet_out none",
                                                              "packet_in none", "write cqe"}));
    EXPECT_THAT(Outline(streams[2]),
                ElementsAre("packet_in none", "write payload", "packet_out none"));
    const Seen& write = *Find(streams[2], Kind::kWrite, Purpose::kPayload);
    EXPECT_EQ(write.bytes, std::vector(alice.memory.begin(), alice.memory.begin() + 8));
    EXPECT_EQ(write.head.queue, bob.qp.number());
  }
}

TEST_F(Transactions, AReceiveEndsWithItsCqeItsEventAndItsInterrupt) {
  SendTwo();
  const auto lines = Outline(streams[2]);
  const std::vector<std::string> last_packet = {"packet_in none", "read receive_wqe",
                                                "write payload",  "write cqe",
                                                "write eqe",      "interrupt none"};
  EXPECT_NE(std::search(lines.begin(), lines.end(), last_packet.begin(), last_packet.end()),
            lines.end())
      << ::testing::PrintToString(lines);
}

TEST_F(Transactions, AWriteThatIsRefusedWritesNothing) {
  auto [alice, bob] = fabric.ConnectedPair({.connect = {.rnr_retry = 0}});
  streams.clear();
  Must(alice.qp.Write(alice.mr.Slice(0, 100), bob.mr.Remote(), {.immediate = 1}));
  EXPECT_FALSE(alice.Wait().ok());
  EXPECT_THAT(Outline(streams[2]), ElementsAre("packet_in none", "packet_out none"));
}

TEST_F(Transactions, TheWholeBootMatchesItselfEvenByteByByte) {
  EXPECT_THAT(Outline(streams[1]),
              ::testing::IsSupersetOf(
                  {"read command", "read mailbox", "write mailbox", "write command", "write eqe"}));
  EXPECT_EQ(
      Verdict(1,
              [](Stream& design) {
                for (const Seen& each : std::exchange(design, {})) {
                  if (each.head.kind != Kind::kWrite) design.push_back(each);
                  for (size_t at = 0; each.head.kind == Kind::kWrite && at < each.bytes.size();
                       ++at) {
                    design.push_back({{Kind::kWrite, each.head.address + at}, {each.bytes[at]}});
                  }
                }
              }),
      "none")
      << text;
}

TEST_F(Transactions, OrdersThatPcieAndTheTransportAllowPass) {
  SendTwo();
  const auto passes = [&](uint32_t node, const std::function<void(Stream&)>& change) {
    EXPECT_EQ(Verdict(node, change), "none") << text;
  };
  passes(1, [](Stream& design) {
    std::erase_if(design, [](const Seen& each) { return each.head.kind == Kind::kRead; });
  });
  passes(2, [](Stream& design) {
    std::iter_swap(Find(design, Kind::kWrite, Purpose::kPayload),
                   Find(design, Kind::kWrite, Purpose::kPayload, 1));
  });
  passes(2, [](Stream& design) {
    std::stable_partition(design.begin(), design.end(),
                          [](const Seen& each) { return each.head.purpose == Purpose::kPayload; });
  });
  passes(2, [](Stream& design) { design.erase(Find(design, Kind::kPacketOut)); });
  passes(2, [](Stream& design) {
    Edit<fw::Cqe>(*Find(design, Kind::kWrite, Purpose::kCqe),
                  [](fw::Cqe& cqe) { cqe.set_timestamp(1); });
  });
}

TEST_F(Transactions, QueuesThatShareACqMayTakeTurnsInAnyOrder) {
  auto [alice, bob] = fabric.ConnectedPair();
  Qp other = Must(Qp::Create(alice.pd, alice.cq, alice.cq));
  Must(other.Connect(Must(other.Address())));
  streams.clear();
  for (int i = 0; i < 2; ++i) Must(alice.qp.Write(Inline("a"), bob.mr.Remote()));
  Must(other.Write(Inline("b"), alice.mr.Remote()));
  fabric.RunUntilIdle(absl::Seconds(1));
  const auto swapping = [](int first) {
    return [first](Stream& design) {
      std::swap(Find(design, Kind::kWrite, Purpose::kCqe, first)->bytes,
                Find(design, Kind::kWrite, Purpose::kCqe, first + 1)->bytes);
    };
  };
  EXPECT_EQ(Verdict(1, swapping(1)), "none") << text;
  EXPECT_EQ(Verdict(1, swapping(0)), "cqe.wqe_counter");
}

TEST_F(Transactions, EachWrongOrderIsFound) {
  SendTwo();
  const auto hoisting = [](Kind kind, Purpose purpose) {
    return [=](Stream& design) {
      std::erase_if(design, [](const Seen& each) { return each.head.kind == Kind::kRead; });
      const auto late = Find(design, kind, purpose);
      std::iter_swap(late - 1, late);
    };
  };
  EXPECT_EQ(Verdict(2, hoisting(Kind::kWrite, Purpose::kCqe)), "order");
  EXPECT_THAT(text, ::testing::ContainsRegex("cqe. must not pass its write of .* .payload"));
  EXPECT_EQ(Verdict(2, hoisting(Kind::kWrite, Purpose::kEqe)), "order");
  EXPECT_EQ(Verdict(2, hoisting(Kind::kInterrupt, Purpose::kNone)), "order");
  EXPECT_EQ(Verdict(2,
                    [](Stream& design) {
                      const auto cqe = Find(design, Kind::kWrite, Purpose::kCqe);
                      const Seen end = {{Kind::kWrite, cqe->head.address + 32},
                                        {cqe->bytes.begin() + 32, cqe->bytes.end()}};
                      cqe->bytes.resize(32);
                      design.insert(cqe, end);
                    }),
            "order");
  EXPECT_THAT(text, HasSubstr("the owner bit of the cqe"));
  EXPECT_EQ(Verdict(1,
                    [](Stream& design) {
                      std::iter_swap(Find(design, Kind::kPacketOut, Purpose::kNone, 3),
                                     Find(design, Kind::kPacketOut));
                    }),
            "bth.psn");
}

TEST_F(Transactions, EachWrongValueIsNamedByItsField) {
  SendTwo();
  const auto short_cqe = [](Stream& design) {
    Edit<fw::Cqe>(*Find(design, Kind::kWrite, Purpose::kCqe, 1),
                  [](fw::Cqe& cqe) { cqe.set_byte_cnt(2999); });
  };
  EXPECT_EQ(Verdict(2, short_cqe), "cqe.byte_cnt");
  EXPECT_THAT(text, HasSubstr("cqe.byte_cnt is 0xbb7, where the model has 0xbb8; at the design's"));
  Must(scoreboard.Ignore("cqe.byte_cnt"));
  EXPECT_EQ(Verdict(2, short_cqe), "none");
  EXPECT_ERROR(scoreboard.Ignore("cqe.bytes"), "no field called 'cqe.bytes'");

  EXPECT_EQ(
      Verdict(2, [](Stream& design) { ++Find(design, Kind::kWrite, Purpose::kCqe)->bytes[0x3b]; }),
      "cqe.qpn");
  EXPECT_EQ(
      Verdict(2, [](Stream& design) { ++Find(design, Kind::kWrite, Purpose::kEqe)->bytes[0x3b]; }),
      "eqe.number");
  EXPECT_EQ(
      Verdict(2, [](Stream& design) { ++Find(design, Kind::kWrite, Purpose::kPayload)->bytes[0]; }),
      "payload");
  EXPECT_EQ(
      Verdict(
          2, [](Stream& design) { --Find(design, Kind::kWrite, Purpose::kPayload)->head.address; }),
      "address");
  EXPECT_EQ(Verdict(2, [](Stream& design) { ++Find(design, Kind::kInterrupt)->bytes[0]; }),
            "interrupt.data");
  EXPECT_EQ(Verdict(2, [](Stream& design) { design.erase(Find(design, Kind::kInterrupt)); }),
            "missing");
  EXPECT_EQ(Verdict(2,
                    [](Stream& design) {
                      design.erase(Find(design, Kind::kPacketOut, Purpose::kNone, 1));
                    }),
            "missing");

  constexpr size_t kLrhBytes = 8;
  EXPECT_EQ(Verdict(1,
                    [](Stream& design) {
                      Edit<emu::Bth>(
                          *Find(design, Kind::kPacketOut),
                          [](emu::Bth& bth) { bth.set_dest_qpn(5); }, kLrhBytes);
                    }),
            "bth.dest_qpn");
  EXPECT_EQ(Verdict(1, [](Stream& design) { ++Find(design, Kind::kPacketOut)->bytes[100]; }),
            "payload");
  EXPECT_EQ(Verdict(1, [](Stream& design) { ++Find(design, Kind::kPacketOut)->bytes.end()[-3]; }),
            "icrc");
  EXPECT_EQ(Verdict(1, [](Stream& design) { ++Find(design, Kind::kPacketOut)->bytes.back(); }),
            "vcrc");
  EXPECT_EQ(Verdict(1, [](Stream& design) { Find(design, Kind::kPacketOut)->bytes.resize(9); }),
            "frame.length");
}

}  // namespace
}  // namespace wick::testing
