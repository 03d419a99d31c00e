// The general way through the flow tables. Steer is the quick one, for received frames while no
// rule does more than match outer headers, tag, count, jump and deliver.
#pragma once

#include "ethernet/steering.h"
#include "ethernet/steering_addresses.h"

namespace wick::emu::internal {

class Engine;
class Nic;

class Pipeline {
 public:
  Pipeline(Engine& engine, Nic& nic);

  // These two give what Steer and QueuesFor in steering.h do, for rules of any kind.
  bool Receive(Bytes frame, const TransportDomain* sender, const FlowTable* end);
  std::vector<const RawReceiveQueue*> QueuesFor(Bytes frame);
  // Gives the frame as the transmit tables leave it, which is good until the next call. It is empty
  // if they drop it.
  Bytes Send(Bytes frame, u32 metadata);

 private:
  struct Journey {
    Transit& frame;
    u8 table_type;
    const TransportDomain* sender = nullptr;
    const FlowTable* end = nullptr;
    // For a trial, which only lists the queues that it would deliver to.
    std::vector<const RawReceiveQueue*>* queues = nullptr;
  };

  // Gives kDrop, kAllow or kMiss. A frame that has been delivered counts as dropped.
  Station Walk(const Journey& journey, u64 address);
  // Each of these gives the steering address that the frame goes to next.
  u64 Visit(const Journey& journey, u64 address);
  u64 VisitTable(const Journey& journey, const FlowTable& table);
  u64 VisitMeter(const Journey& journey, FlowMeter& meter);
  u64 VisitSampler(const Journey& journey, FlowSampler& sampler);
  u64 Deliver(const Journey& journey, const Tir& tir);
  u64 Abandon(u64 address, std::string_view rule);

  Engine& engine_;
  Nic& nic_;
  // Members, since a fault in a program's buffer leaves this code without unwinding it.
  Transit sent_, received_, sample_;
  std::optional<u64> last_reported_;
};

}  // namespace wick::emu::internal
