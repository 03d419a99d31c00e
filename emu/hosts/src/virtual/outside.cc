#include "virtual/outside.h"

#include <thread>

#include "absl/strings/str_format.h"
#include "wick/tap_device.h"

namespace wick::emu {
namespace {

Time SteadyNow() { return std::chrono::steady_clock::now().time_since_epoch(); }

}  // namespace

VirtualHost::Outside::Outside(Fabric& host_fabric) : fabric(host_fabric) {
  fabric.ListenOutside(std::bind_front(&Outside::OnFrame, this));
}

void VirtualHost::Outside::OnFrame(Time now, Bytes frame) {
  std::optional<Gid> asked = wick::internal::ArpQuestion(frame);
  for (const auto& each : stations) {
    const std::shared_ptr<OutsideStation> station = each.lock();
    if (!station) continue;
    station->OnFrame(now, frame);
    if (asked && station->HasAddress(*asked)) asked.reset();
  }
  if (tap.valid()) {
    wick::internal::WriteToTap(tap, frame);
  } else if (has_played && asked && !fabric.HasAddress(*asked)) {
    fabric.FromOutside(wick::internal::ArpAnswer(frame, kStandInMac));
  }
}

Time VirtualHost::Outside::NextOfStations() const {
  Time next = kNever;
  for (const auto& each : stations) {
    if (const auto station = each.lock()) next = std::min(next, station->NextDeadline());
  }
  return next;
}

void VirtualHost::Outside::AdvanceStations(Time now) {
  for (const auto& each : stations) {
    if (const auto station = each.lock()) station->AdvanceTo(now, fabric);
  }
}

Time VirtualHost::Outside::StartPlayers(Time now) {
  Time first = kNever;
  for (Player& player : players) {
    if (std::exchange(player.has_started, true)) continue;
    player.replay->Start(now, player.adapter->mac());
    player.real_lead = SteadyNow() - now;
    first = std::min(first, player.replay->due());
  }
  return first;
}

Time VirtualHost::Outside::NextFrame() const {
  Time next = kNever;
  for (const Player& player : players) next = std::min(next, player.replay->due());
  return next;
}

std::vector<VirtualHost::Outside::Player>::iterator VirtualHost::Outside::NextPlayer() {
  return std::ranges::min_element(players, {},
                                  [](const Player& each) { return each.replay->due(); });
}

void VirtualHost::Outside::Tell(const Player& player, const std::string& text) const {
  if (fabric.report())
    fabric.report()({Report::Kind::kFailedWork, player.node, "the replay", text});
}

bool VirtualHost::Outside::HoldsNextFrame() {
  // Only real time can tell a queue that nobody polls from one whose thread is slow.
  constexpr Time kPatience = std::chrono::seconds(2);
  Player& player = *NextPlayer();
  for (const auto& queue : player.adapter->FindFullQueues(player.replay->frame())) {
    if (player.unpolled.contains(queue)) continue;
    if (!player.held_since) player.held_since = SteadyNow();
    if (SteadyNow() - *player.held_since < kPatience) return true;
    player.unpolled.insert(queue);
    Tell(player,
         absl::StrFormat("RQ %#x has been full for 2 s, so it loses frames until it is polled",
                         queue.first));
  }
  return false;
}

bool VirtualHost::Outside::PlayFrame(Time now) {
  if (NextFrame() > now) return false;
  const auto first = NextPlayer();
  Replay& replay = *first->replay;
  first->held_since.reset();
  fabric.PlayInto(first->node, replay.frame());
  replay.Next();
  empty_polls = 0;
  if (replay.stale_checksums() != 0 && !replay.options().mend_checksums &&
      !std::exchange(first->has_warned, true)) {
    Tell(*first,
         "frame " + std::to_string(replay.frames_played()) +
             " has a wrong checksum, as offloading leaves in captures, and more may follow; the "
             "setting mend-checksums fills them in");
  }
  if (!replay.has_ended()) return true;
  if (!replay.status().ok()) Tell(*first, std::string(replay.status().message()));
  players.erase(first);
  return true;
}

bool VirtualHost::Outside::IsQuiet() {
  // The clock jumps only after this many empty polls, so that a program which polls several queues
  // in turn gets round to the one that has a frame.
  constexpr uint32_t kPollsBeforeJump = 16;
  empty_polls = std::min(empty_polls + 1, kPollsBeforeJump + 1);
  return empty_polls > kPollsBeforeJump;
}

bool VirtualHost::Outside::PlaysOnVirtualClock() const {
  return !players.empty() && std::ranges::all_of(players, [](const Player& each) {
    return each.replay->options().pace == Pace::kVirtual;
  });
}

void VirtualHost::Outside::AwaitRealTime(Time time) const {
  for (const Player& player : players) {
    if (player.has_started && player.replay->options().pace == Pace::kCaptured) {
      std::this_thread::sleep_for(time + player.real_lead - SteadyNow());
    }
  }
}

Time VirtualHost::Outside::RealNow() const { return SteadyNow() - tap_epoch; }

void VirtualHost::Outside::AttachTap(wick::internal::UniqueFd device) {
  tap = std::move(device);
  tap_epoch = SteadyNow() - std::chrono::system_clock::now().time_since_epoch();
}

void VirtualHost::Outside::ReadTap() {
  constexpr int kFramesAtOnce = 16;
  uint8_t buffer[PlainFrame::kMaxBytes];
  for (int count = 0; count < kFramesAtOnce; ++count) {
    const Bytes frame = wick::internal::ReadFromTap(tap, buffer);
    if (frame.empty()) return;
    fabric.FromOutside(frame);
  }
}

}  // namespace wick::emu
