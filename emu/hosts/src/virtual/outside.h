// What an in-process host has beyond its adapters: captures that play, stations, and a TAP device.
#pragma once

#include <set>

#include "wick/emu/virtual_host.h"
#include "wick/unique_fd.h"

namespace wick::emu {

struct VirtualHost::Outside {
  struct Player {
    uint32_t node;
    Adapter* adapter;
    std::shared_ptr<Replay> replay;
    bool has_started = false, has_warned = false;
    Time real_lead{};                  // The real clock less the virtual one, at the start.
    std::optional<Time> held_since{};  // On the real clock, while its next frame waits for a queue.
    std::set<std::pair<uint32_t, uint32_t>> unpolled{};  // As Adapter::FindFullQueues gives them.
  };

  explicit Outside(Fabric& host_fabric);

  // Gives the earliest time of a first frame, or kNever if none starts.
  Time StartPlayers(Time now);
  // When the next captured frame is due.
  Time NextFrame() const;
  // Whether that frame must wait for the program to poll a queue that is full.
  bool HoldsNextFrame();
  // Lets the next captured frame in. False if it is not yet due.
  bool PlayFrame(Time now);
  // Call it for each poll that finds nothing. True once there have been so many since the last
  // frame or doorbell that the program only waits, and the clock may jump.
  bool IsQuiet();
  bool PlaysOnVirtualClock() const;
  Time NextOfStations() const;
  void AdvanceStations(Time now);
  // Holds the virtual clock back, for those who play at the captured pace.
  void AwaitRealTime(Time time) const;
  // The time that the virtual clock must show while there is a TAP device.
  Time RealNow() const;
  void AttachTap(wick::internal::UniqueFd device);
  void ReadTap();

  void OnFrame(Time now, Bytes frame);
  // The one whose frame is due first. There must be one.
  std::vector<Player>::iterator NextPlayer();
  void Tell(const Player& player, const std::string& text) const;

  Fabric& fabric;
  std::vector<std::weak_ptr<OutsideStation>> stations;
  bool has_played = false;
  // Whether time passes only as it is asked to, so that delays can be measured.
  bool is_exact = false;
  std::vector<Player> players;
  uint32_t empty_polls = 0;
  wick::internal::UniqueFd tap;
  Time tap_epoch{};  // The steady clock less the calendar's.
};

}  // namespace wick::emu
