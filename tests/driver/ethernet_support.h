// What the tests of Ethernet ports share.
#pragma once

#include "support/support.h"

namespace wick::testing {

using Octets = std::vector<uint8_t>;

inline Gid Ip(std::string_view text) { return ParseGid(text).value(); }
inline Octets Copy(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

// Opens the device that $WICK_DEVICE names, taking plain "emu" to mean an Ethernet one.
inline Device OpenEthernet(const DeviceOptions& options = {}) {
  const std::string name = DeviceName::Default();
  Device device = Must(OpenDevice(name == "emu" ? "emu:roce" : name, options));
  Must(device.WaitForPort());
  return device;
}

// A port with one receive queue and one send queue.
struct Station {
  explicit Station(Device& booted, const RxQueueOptions& options = {})
      : device(booted),
        port(Must(EthernetPort::Create(device))),
        rx(Must(RxQueue::Create(port, options))),
        tx(Must(TxQueue::Create(port))) {}

  UdpAddress At(uint16_t number) const { return {port.ip(), number, port.mac()}; }
  EthernetCounters counters() const { return Must(port.QueryCounters()); }
  // Drains the receive queue, and gives the tag that each frame got from its rule.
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
