// Has our driver create and connect one object of each kind, as objects_by_verbs.cc does.
//
//   objects_by_driver DEVICE TRACE
#include "driver/sparse_memory.h"
#include "wick/trace.h"

namespace wick::testing {
namespace {

constexpr uint32_t kDepth = 16;
constexpr uint64_t kAccessKey = 1;
constexpr ConnectOptions kConnection = {.path = {.service_level = 1}};

void MakeKeys(const Pd& pd) {
  constexpr size_t kBytes = 64 << 10;
  const SparseMemory memory(kBytes);
  Must(Mr::Register(pd, memory.at(), kBytes, Access::kAll));
  Must(Mr::RegisterOnDemand(pd, memory.at(), kBytes, Access::kRemoteRead | Access::kRemoteWrite));
  Must(MemoryWindow::Create(pd, MemoryWindow::Type::kAnyQp));
  Must(MemoryWindow::Create(pd, MemoryWindow::Type::kOneQp));
  Must(IndirectKey::Create(pd, 4));
}

void MakeQps(const Device& device, const Pd& pd) {
  const Cq cq = Must(Cq::Create(device, {.depth = 64}));
  const Srq srq = Must(Srq::Create(pd, {.depth = kDepth}));
  const XrcDomain domain = Must(XrcDomain::Create(device));
  Must(Srq::Create(pd, domain, cq, {.depth = kDepth}));
  Must(DcTarget::Create(pd, cq, srq, {.access_key = kAccessKey, .path = kConnection.path}));

  const auto start = [&](Transport transport, const Srq* shared = nullptr) {
    Qp qp = Must(Qp::Create(pd, cq, cq,
                            {.transport = transport,
                             .send_depth = kDepth,
                             .receive_depth = kDepth,
                             .max_send_sges = 1,
                             .max_inline = 0,
                             .psn = 1,
                             .srq = shared,
                             .xrc_domain = transport == Transport::kXrcTarget ? &domain : nullptr,
                             .dc = kConnection}));
    if (transport == Transport::kUd || transport == Transport::kDc) return;
    Must(qp.Connect(Must(qp.Address()), kConnection));
  };
  using enum Transport;
  for (const Transport each : {kRc, kUc, kUd, kDc, kXrcInitiator, kXrcTarget}) start(each);
  start(kRc, &srq);
}

void MakeRawQueues(const Device& device) {
  const EthernetPort port = Must(EthernetPort::Create(device));
  const RxQueue queue = Must(RxQueue::Create(port, {.depth = kDepth}));
  Must(TxQueue::Create(port, {.depth = kDepth}));
  Must(Rule::Steer(port, {.protocol = IpProtocol::kUdp}, queue));
  Must(Rule::Spread(port, {.protocol = IpProtocol::kTcp}, std::array{&queue, &queue}));
}

void MakeAll(const char* name, const char* path) {
  const Device device =
      Must(OpenDevice(name, {.trace = Must(trace::Writer::Create(path, {}, false))}));
  const PortInfo port = Must(device.WaitForPort());
  const Pd pd = Must(Pd::Create(device));
  MakeKeys(pd);
  MakeQps(device, pd);
  if (port.ethernet) MakeRawQueues(device);
}

}  // namespace
}  // namespace wick::testing

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): that fails the test.
  if (count != 3) return 2;
  wick::testing::MakeAll(words[1], words[2]);
}
