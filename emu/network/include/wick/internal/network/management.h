// Carries management datagrams across a subnet, and answers those that are for its agents. They
// take no time.
#pragma once

#include <functional>

#include "wick/internal/network/administrator.h"

namespace wick::emu::internal {

class Management {
 public:
  struct Hosts {
    // A datagram has come for the software of a node.
    std::function<void(u32 port_id, const Packet&)> deliver;
    // An adapter's port has changed.
    std::function<void(u32 port_id)> on_change;
    // If it is set, the built-in manager leaves it to this to sweep after a link has changed.
    std::function<void()> sweep{};
    // For the congestion agent's time stamps and leases.
    std::function<Time()> now = [] { return Time(); };
  };

  // The built-in administrator keeps its groups here, so only one of those that view a subnet may
  // be given packets for QP 1.
  Management(Subnet& subnet, Hosts hosts) : subnet_(subnet), hosts_(std::move(hosts)) {}

  // Takes a packet for some QP 0 or QP 1 as it leaves an adapter.
  void Carry(u32 from, const Packet& packet);
  // What a node's own software gets from its agents. Nothing if its M_Key is refused.
  std::optional<mad::Mad> Ask(u32 port, mad::Mad request, bool checks_key);
  // The bit errors and the temperature are that port's alone, and the rest is both ends'.
  void ChangeCable(u32 port, const CableChange& change);
  // As PhysicalLayer::HoldDown.
  void HoldDown(u32 port, bool is_held);
  void SetCapabilities(u32 port, u32 mask);

 private:
  struct Envelope {
    u16 slid, dlid;
    u32 source_qpn = 0, qpn = 0;
    u16 pkey = 0xffff;
    u8 level = 0;
  };
  struct Trap {
    u32 port;
    mad::Notice notice;
  };

  void Send(u32 from, const Envelope& envelope, const mad::Mad& mad);
  void Arrive(u32 port, const Envelope& envelope, const mad::Mad& mad);
  void Deliver(u32 port, const Envelope& envelope, const mad::Mad& mad) const;
  void CarryDirected(u32 from, const Envelope& envelope, mad::Mad smp);
  u32 Hop(u32 at, u8 number) const;
  u32 WalkBack(u32 from, mad::Mad& smp) const;
  bool IsForAgent(u32 port, const mad::Mad& smp) const;

  // In subnet_agent.cc. `port` is the one by which the request came.
  bool AnswerSmp(u32 port, mad::Mad& smp, u16 slid, bool checks_key);
  u16 Access(u32 port, mad::Mad& smp);
  u16 AccessPort(u32 port, mad::Mad& smp);
  u16 SetPort(u32 port, const mad::PortInfo& wanted);
  u16 AccessSwitch(SubnetNode& node, mad::Mad& smp) const;

  void Retrain(u32 port);
  void NoteChange(u32 port) const;
  // Does what had to wait until the answer had left: links change, and traps go out.
  void Settle();

  Subnet& subnet_;
  Hosts hosts_;
  Administrator administrator_{subnet_};
  std::vector<u32> to_retrain_;
  std::vector<Trap> traps_;
  u32 traps_sent_ = 0;
};

mad::NodeInfo DescribeNode(const Subnet& subnet, u32 port);
// The performance agent. It turns the request into its answer, and gives the status.
u16 AccessCounters(const Subnet& subnet, u32 port, mad::Mad& mad);

}  // namespace wick::emu::internal
