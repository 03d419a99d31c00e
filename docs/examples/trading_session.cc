// Runs the session of trading_session.h on $WICK_DEVICE. So that it needs no second machine with
// RDMA, the drop copy goes to another QP of the same adapter.
#include "trading_session.h"

#include <charconv>

#include "wick/devices.h"

// Takes "239.1.1.1:5001@100".
absl::StatusOr<Plan::Feed> ParseFeed(std::string_view text) {
  const size_t at = std::min(text.find('@'), text.size());
  Plan::Feed feed;
  WICK_ASSIGN_OR_RETURN(feed.group, wick::UdpAddress::Parse(text.substr(0, at)));
  if (at == text.size()) return feed;
  const auto [end, error] = std::from_chars(text.begin() + at + 1, text.end(), feed.vlan);
  if (error == std::errc() && end == text.end()) return feed;
  return absl::InvalidArgumentError("a VLAN's number must follow the @ in " + std::string(text));
}

absl::Status Run(const char* feed_a, const char* feed_b, const char* exchange) {
  Plan plan;
  WICK_ASSIGN_OR_RETURN(plan.a, ParseFeed(feed_a));
  WICK_ASSIGN_OR_RETURN(plan.b, ParseFeed(feed_b));
  WICK_ASSIGN_OR_RETURN(plan.exchange, wick::TcpAddress::Parse(exchange));
  WICK_ASSIGN_OR_RETURN(wick::Device device, wick::OpenDevice());
  WICK_RETURN_IF_ERROR(device.WaitForPort().status());
  WICK_ASSIGN_OR_RETURN(wick::EthernetPort port, wick::EthernetPort::Create(device));

  // A real recorder would post its receives again as it reads them.
  constexpr uint32_t kMostFills = 1 << 14;
  std::vector<Message> copies(kMostFills);
  WICK_ASSIGN_OR_RETURN(wick::Pd pd, wick::Pd::Create(device));
  WICK_ASSIGN_OR_RETURN(wick::Mr record,
                        wick::Mr::Register(pd, copies.data(), kMostFills * sizeof(Message),
                                           wick::Access::kLocalWrite));
  WICK_ASSIGN_OR_RETURN(wick::Cq cq, wick::Cq::Create(device));
  WICK_ASSIGN_OR_RETURN(wick::Cq recorded, wick::Cq::Create(device, {.depth = kMostFills}));
  WICK_ASSIGN_OR_RETURN(wick::Qp sender, wick::Qp::Create(pd, cq, cq));
  WICK_ASSIGN_OR_RETURN(wick::Qp recorder,
                        wick::Qp::Create(pd, recorded, recorded, {.receive_depth = kMostFills}));
  WICK_ASSIGN_OR_RETURN(wick::QpAddress of_sender, sender.Address());
  WICK_ASSIGN_OR_RETURN(wick::QpAddress of_recorder, recorder.Address());
  WICK_RETURN_IF_ERROR(sender.Connect(of_recorder));
  WICK_RETURN_IF_ERROR(recorder.Connect(of_sender));
  for (const Message& copy : copies) {
    WICK_RETURN_IF_ERROR(ToStatus(recorder.Receive(record.At(&copy, sizeof(copy)))));
  }

  Session session(port, {sender, cq});
  absl::Status status = session.Run(plan);
  std::cout << "first on A " << session.wins[1] << ", first on B " << session.wins[2] << '\n';
  session.arbiter.PrintGaps();
  PrintPercentiles(session.tick_to_trade);
  std::cout << session.fills.size() << " fills, " << std::ranges::count(copies, 'F', &Message::type)
            << " in the drop copy\n";
  return status;
}

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: trading_session GROUP:PORT[@VLAN] GROUP:PORT[@VLAN] EXCHANGE:PORT\n";
    return 2;
  }
  const absl::Status status = Run(argv[1], argv[2], argv[3]);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
