// Fires a prepared frame, alone or in reply to a received one, with an idle device.
#include "ethernet_state.h"
#include "sampling.h"
#include "wick/testing.h"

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
  std::cerr << "usage: trading_bench fire|reply\n";
  return 2;
}
