// Ethernet ports on an emulated switch.
#pragma once

#include "support/support.h"

namespace wick::testing {

using Octets = std::vector<uint8_t>;

inline Gid Ip(std::string_view text) { return ParseGid(text).value(); }
inline Octets Copy(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

struct Station {
  explicit Station(Device& booted, const RxQueueOptions& options = {})
      : device(booted),
        port(Must(EthernetPort::Create(device))),
        rx(Must(RxQueue::Create(port, options))),
        tx(Must(TxQueue::Create(port))) {}

  UdpAddress At(uint16_t number) const { return {port.ip(), number, port.mac()}; }
  EthernetCounters counters() const { return Must(port.QueryCounters()); }
  std::vector<uint32_t> Tags() {
    std::vector<uint32_t> tags;
    for (Frame frame; rx.Poll(frame);) tags.push_back(frame.tag());
    return tags;
  }

  Device& device;
  EthernetPort port;
  RxQueue rx;
  TxQueue tx;
};

class EthernetFabric : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_THAT(fabric.Violations(), IsEmpty()); }

  Fabric fabric{{.link = emu::LinkType::kRoce}};
};

}  // namespace wick::testing
