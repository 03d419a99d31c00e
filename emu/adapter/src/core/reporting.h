// Stand-ins for a function's bus and cable, which report its interrupts and the packets it sends.
#pragma once

#include "core/dma.h"
#include "wick/emu/frame.h"

namespace wick::emu::internal {

// The bus that ConfigSpace raises interrupts on. It passes on none of Bus's hooks for DMA, since
// config space makes none.
class ReportingBus final : public Bus {
 public:
  ReportingBus(Bus& bus, const Dma& dma) : bus_(bus), dma_(dma) {}

  Page Translate(uint64_t page_address) override { return bus_.Translate(page_address); }
  void Interrupt(uint64_t address, uint32_t data) override {
    dma_.Report({Transaction::Kind::kInterrupt, address, fw::AsBytes(data)});
    bus_.Interrupt(address, data);
  }

 private:
  Bus& bus_;
  const Dma& dma_;
};

class ReportingLink final : public Link {
 public:
  ReportingLink(Link& link, const Dma& dma) : link_(link), dma_(dma) {}

  void Send(const Packet& packet) override {
    Report(packet);
    link_.Send(packet);
  }
  void SendFrame(const PlainFrame& frame) override {
    Report(frame);
    link_.SendFrame(frame);
  }
  void LoopFrame(const PlainFrame& frame) override { link_.LoopFrame(frame); }
  void OnWork() override { link_.OnWork(); }
  void OnCarrier(bool up) override { link_.OnCarrier(up); }
  void OnMulticastJoin() override { link_.OnMulticastJoin(); }
  void OnTakesFrames(bool takes) override { link_.OnTakesFrames(takes); }
  bool IsReceiverStopped(const Packet& packet) override { return link_.IsReceiverStopped(packet); }

 private:
  void Report(const Packet& packet) const {
    dma_.Report({Transaction::Kind::kPacketOut, 0, ToFrame(packet)});
  }

  Link& link_;
  const Dma& dma_;
};

}  // namespace wick::emu::internal
