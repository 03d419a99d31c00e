// Joins 232.1.1.1 from 10.0.0.7 on VLAN 100, on $WICK_DEVICE, and prints each datagram. A line on
// standard input has it take its link down and up again, and the input's end stops it.
#include <poll.h>

#include <iostream>

#include "wick/testing.h"

int main() {  // NOLINT(bugprone-exception-escape)
  using namespace wick;
  using testing::Must;
  const Device device = Must(OpenDevice());
  Must(device.WaitForPort());
  const EthernetPort port = Must(EthernetPort::Create(device));
  RxQueue queue = Must(RxQueue::Create(port));
  const Rule member = Must(Rule::Join(port, Must(UdpAddress::Parse("232.1.1.1:5000")), queue,
                                      {.vlan = 100, .source = ParseGid("10.0.0.7")}));
  // With this, only what the join takes, and ARP and IGMP, get anywhere.
  const Rule rest = Must(Rule::Drop(port, {}, {.priority = 1}));
  for (std::string line;;) {
    if (const absl::StatusOr<Frame> frame = queue.Wait(absl::Milliseconds(50)); frame.ok()) {
      std::cout << std::string(frame->udp_payload().begin(), frame->udp_payload().end())
                << std::endl;
    }
    if (pollfd input = {0, POLLIN, 0}; poll(&input, 1, 0) == 0) continue;
    if (!std::getline(std::cin, line)) return 0;
    for (const fw::AdminStatus status : {fw::AdminStatus::kDown, fw::AdminStatus::kUp}) {
      auto paos = fw::Paos().set_local_port(fw::kOwnPort).set_ase(true).set_admin_status(status);
      Must(device.AccessRegister(fw::RegisterId::kPaos, fw::AsMutableBytes(paos), /*write=*/true));
    }
  }
}
