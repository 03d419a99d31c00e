// The cable between the fabric and an ordinary NIC of the guest: QEMU's socket back end, where
// each Ethernet frame follows its length.
#pragma once

#include "real-time/channel.h"
#include "wick/emu/fabric.h"

namespace wick::emu::internal {

class OutsideNic {
 public:
  // The fabric must not run once this is gone.
  OutsideNic(Channel channel, Fabric& fabric);
  OutsideNic(const OutsideNic&) = delete;
  OutsideNic& operator=(const OutsideNic&) = delete;

  // Call it when the channel is ready.
  void Exchange();
  void Send(Bytes frame);
  Channel& channel() { return channel_; }

  // Sees each frame from the guest before the fabric does.
  std::function<void(Bytes frame)> on_frame = [](Bytes) {};

 private:
  Channel channel_;
  Fabric& fabric_;
};

}  // namespace wick::emu::internal
