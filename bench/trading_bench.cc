// Fires a prepared frame or TCP order, alone or in reply to a received frame, with an idle device.
#include "ethernet_state.h"
#include "sampling.h"
#include "tcp_state.h"
#include "wick/testing.h"
#include "wick/testing_peer.h"

namespace wick::bench {
namespace {

using sampling::kBatch, sampling::kDepth, sampling::kFieldOffset, sampling::kFrameBytes;
using testing::Must;

// The driver's real queues, cut off from their adapter.
struct IdleQueues {
  IdleQueues() { StateOf(tx)->uar->doorbell.send.observer = nullptr; }

  void PlayAdapter() {
    for (; sends_completed < tx.sent(); ++sends_completed) {
      Plant(*StateOf(tx), sends_completed, fw::CqeOpcode::kRequest);
    }
    for (uint32_t i = 0; i < kBatch; ++i) {
      Plant(*StateOf(rx), StateOf(rx)->ring.consumed + i, fw::CqeOpcode::kSend);
    }
  }

  static void Plant(const internal::FrameQueueState& queue, uint64_t index, fw::CqeOpcode opcode) {
    reinterpret_cast<fw::Cqe*>(queue.cq->ring->bytes())[index % kDepth] =
        fw::Cqe().set_opcode(opcode).set_byte_cnt(kFrameBytes).set_owner((index & kDepth) != 0);
  }

  testing::Fabric fabric{{.link = emu::LinkType::kRoce, .strict = false}};
  EthernetPort port = Must(EthernetPort::Create(fabric.AddDevice()));
  RxQueue rx = Must(RxQueue::Create(port, {.depth = kDepth}));
  TxQueue tx = Must(TxQueue::Create(port, {.depth = kDepth}));
  PreparedFrame order = Must(PreparedFrame::Create(std::array<uint8_t, kFrameBytes>{}));
  uint64_t sends_completed = 0, price = 100;
};

struct Fire : IdleQueues {
  WICK_INLINE bool Step() {
    return order.Patch(kFieldOffset, price) && tx.Fire(order) == PostResult::kOk;
  }
};

struct Reply : IdleQueues {
  WICK_INLINE bool Step() {
    Frame frame;
    return rx.Poll(frame) && frame.bytes().size() == kFrameBytes &&
           order.Patch(kFieldOffset, fw::Load<uint64_t>(&frame.bytes()[kFieldOffset])) &&
           tx.Fire(order) == PostResult::kOk;
  }
};

struct ReceiveBatch : IdleQueues {
  static constexpr uint32_t kFrames = 32;

  // The sampler plants too few frames for its steps, so each step reads the same ones again.
  WICK_INLINE bool Step() {
    ring.consumed = 0;
    return rx.PollBatch(frames) == kFrames;
  }

  internal::FrameReceiveRing& ring = StateOf(rx)->ring;
  std::array<Frame, kFrames> frames;
};

// An open connection, whose stack's send queue is then cut off from the adapter too.
struct IdleConnection : IdleQueues {
  static constexpr size_t kOrderBytes = 32, kPriceOffset = 8;

  IdleConnection() {
    StateOf(stack_queue)->uar->doorbell.send.observer = nullptr;
    for (SentFrame sent; stack_queue.PollSent(sent);) continue;
    orders_completed = stack_queue.sent();
  }

  TcpConnection Connect() {
    exchange.Listen(1, [](testing::Peer::Connection&) {});
    TcpConnection opened = Must(stack.Connect(exchange.Address(1)));
    Must(opened.WaitUntilOpen(absl::Seconds(1)));
    return opened;
  }

  // It plays the exchange too, which acknowledges every order.
  void PlayAdapter() {
    namespace tcp = internal::tcp;
    IdleQueues::PlayAdapter();
    for (; orders_completed < stack_queue.sent(); ++orders_completed) {
      Plant(*StateOf(stack_queue), orders_completed, fw::CqeOpcode::kRequest);
    }
    tcp::Socket& socket = StateOf(connection)->Current();
    const tcp::Segment next = socket.NextHeader();
    std::array<uint8_t, tcp::kMostHeaderBytes> ack{};
    tcp::WriteHeaders(
        {socket.path().remote, socket.path().local},
        {.sequence = next.ack, .ack = next.sequence, .flags = tcp::kAck, .window = UINT16_MAX}, 0,
        ack.data());
    StateOf(stack)->core().Receive(ack, StateOf(stack)->Now());
    StateOf(stack)->Work();
  }

  testing::Peer exchange{fabric};
  TcpStack stack = Must(TcpStack::Create(port, {.send = {.depth = kDepth}}));
  TxQueue& stack_queue = StateOf(stack)->sender;
  TcpConnection connection = Connect();
  PreparedSend tcp_order = Must(connection.Prepare(std::array<uint8_t, kOrderBytes>{}));
  uint64_t orders_completed = 0;
};

struct TcpFire : IdleConnection {
  WICK_INLINE bool Step() {
    return tcp_order.Patch(kPriceOffset, price) && tcp_order.Fire() == PostResult::kOk;
  }
};

struct TcpReply : IdleConnection {
  WICK_INLINE bool Step() {
    Frame frame;
    return rx.Poll(frame) && frame.bytes().size() == kFrameBytes &&
           tcp_order.Patch(kPriceOffset, fw::Load<uint64_t>(&frame.bytes()[kFieldOffset])) &&
           tcp_order.Fire() == PostResult::kOk;
  }
};

template <class Workload>
int Run() {
  Workload work;
  return sampling::Measure(work) ? 0 : 1;
}

}  // namespace
}  // namespace wick::bench

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const std::string_view name = argc == 2 ? argv[1] : "";
  if (name == "fire") return wick::bench::Run<wick::bench::Fire>();
  if (name == "reply") return wick::bench::Run<wick::bench::Reply>();
  if (name == "batch") return wick::bench::Run<wick::bench::ReceiveBatch>();
  if (name == "tcp-fire") return wick::bench::Run<wick::bench::TcpFire>();
  if (name == "tcp-reply") return wick::bench::Run<wick::bench::TcpReply>();
  std::cerr << "usage: trading_bench fire|reply|batch|tcp-fire|tcp-reply\n";
  return 2;
}
