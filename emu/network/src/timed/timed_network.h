// Takes packets across a subnet hop by hop. Its switches store and forward.
#pragma once

#include "timed/steering.h"

namespace wick::emu::internal {

class TimedNetwork final : Links::Nodes {
 public:
  struct Ends {
    // The port is an adapter's, or a switch's port 0.
    std::function<void(u32 port, const Packet&)> deliver;
    // See Adapter::HoldSender.
    std::function<void(Channel, bool holds)> hold;
  };

  TimedNetwork(const Subnet& subnet, const Switches::Setup& setup, Ends ends)
      : ways(subnet),
        links(subnet, setup, *this),
        subnet_(subnet),
        ends_(std::move(ends)),
        steering_(subnet, setup, links, ways) {}

  // From an adapter's port, or from a switch's port 0.
  void Send(u32 port, const Packet& packet, const Cargo& cargo);

  ShortestWays ways;
  Links links;

 private:
  void Arrive(u32 in, Flights& one) override;
  void OnRoom(Channel channel) override { ends_.hold(channel, false); }
  void Spread(u32 in, Flight& flight);

  const Subnet& subnet_;
  const Ends ends_;
  SwitchSteering steering_;
};

}  // namespace wick::emu::internal
