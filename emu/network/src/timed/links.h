// Each port's queues, and the flow control between them. A packet takes up the buffer in which it
// arrived until it has left that switch. So a full buffer holds back the link before it, by credits
// on InfiniBand and by PFC on Ethernet, and at last the senders' QPs.
#pragma once

#include "timed/event_queue.h"
#include "timed/lane_arbiter.h"
#include "timed/marker.h"
#include "wick/emu/switches.h"

namespace wick::emu::internal {

class Links {
 public:
  struct Nodes {
    // A flight that stays in the list has gone no further.
    virtual void Arrive(u32 in, Flights& one) = 0;
    // An adapter's queue, which Queue had called full, has room again.
    virtual void OnRoom(Channel channel) = 0;

   protected:
    ~Nodes() = default;
  };

  Links(const Subnet& subnet, const Switches::Setup& setup, Nodes& nodes);

  // Takes the flight out of its list. False if it is an adapter's queue, and is now full.
  bool Queue(Channel channel, Flights& one);
  // The bytes that are ahead of a packet on its way out of the port.
  u64 Backlog(u32 port) const;
  // Whether the lane has credits for a packet, after all that it has queued.
  bool HasCredits(Channel channel, u32 bytes) const;

  Time now() const { return events_.now(); }
  void AdvanceTo(Time now);
  Time NextDeadline() const { return std::min(events_.NextDeadline(), watch_at_); }

  // Fills in what the subnet's counters do not tell.
  void Measure(u32 port, Switches::Load& load);
  const std::vector<Channel>& deadlock() const { return deadlock_; }

  SpareFlights spares;

 private:
  // A packet that has headed its queue for this long is dropped, which breaks a loop of credits.
  static constexpr Time kHeadLifetime = std::chrono::milliseconds(16);

  struct Lane {
    Flights queue;
    u64 queued_bytes = 0;
    u64 far_bytes = 0;  // What the far end's buffer holds, or on InfiniBand has not yet credited.
    Time moved_at{};
    bool holds_senders = false;
    bool is_told_to_pause = false, is_paused = false;  // They differ for a cable's delay.
  };
  struct Output {
    std::array<Lane, kQueueLanes> lanes;
    u8 occupied = 0;  // A bit for each lane with a queue.
    LaneArbiter arbiter;
    Flights on_cable;
    // Of the packet that is being sent: its size, and the buffer that it then frees.
    u32 sending_bytes = 0;
    Channel frees;
    std::optional<Time> waits_since;
    u64 queued_bytes = 0, most_queued_bytes = 0;
    Picoseconds busy{};  // To the end of the packet that is being sent.
    Time busy_until{};
  };
  struct Event {
    enum class Kind : u8 { kSent, kArrived, kCredited, kPaused, kResumed };

    Kind kind;
    Channel channel;
    u32 bytes = 0;
  };

  Output& OutputAt(u32 port);
  Lane& LaneAt(Channel channel) { return OutputAt(channel.port).lanes[channel.lane]; }
  void Handle(const Event& event);
  void Transmit(u32 port);
  void DropStale(Channel channel);
  bool MaySend(const Lane& lane) const;
  std::optional<u8> ChooseLane(u32 port);
  void Launch(Channel channel);
  Flights Pop(Channel channel);
  void Arrive(u32 port);
  void EndWait(u32 port);

  // Flow control: flow_control.cc.
  // False if there is no room for it.
  bool TakeBuffer(const Flight& flight);
  void FreeBuffer(Channel channel, u32 bytes);
  // The channel whose buffer the flight frees as it leaves, if any.
  static Channel Leave(Flight& flight);
  u64 BufferLimit(u32 node) const;
  void Watch();
  bool FindLoop(Channel from, std::vector<Channel>& path, std::vector<Channel>& seen);

  const Subnet& subnet_;
  const SwitchOptions options_;
  const bool is_ethernet_;
  Nodes& nodes_;
  Marker marker_;
  TimedEvents<Event> events_;
  std::vector<std::unique_ptr<Output>> outputs_;  // By port. Null until it is used.
  std::vector<u64> buffered_;                     // On Ethernet, by node.
  u32 waiting_ports_ = 0;
  Time watch_at_ = kNever;  // When a queue may first have waited too long.
  std::vector<Channel> deadlock_;
};

inline constexpr Time kCableDelay{10};

}  // namespace wick::emu::internal
