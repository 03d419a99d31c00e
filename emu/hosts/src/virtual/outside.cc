#include "virtual/outside.h"

#include <thread>

#include "wick/tap_device.h"

namespace wick::emu {
namespace {

Time SteadyNow() { return std::chrono::steady_clock::now().time_since_epoch(); }

}  // namespace

VirtualHost::Outside::Outside(Fabric& host_fabric) : fabric(host_fabric) {
  fabric.ConnectOutside([this](Time, Bytes frame) {
    if (tap.valid()) {
      wick::internal::WriteToTap(tap, frame);
      return;
    }
    const std::optional<Gid> asked = wick::internal::ArpQuestion(frame);
    if (asked && !fabric.HasAddress(*asked)) {
      fabric.FromOutside(wick::internal::ArpAnswer(frame, kStandInMac));
    }
  });
}

Time VirtualHost::Outside::StartPlayers(Time now) {
  Time first = kNever;
  for (Player& player : players) {
    if (std::exchange(player.has_started, true)) continue;
    player.replay->Start(now, player.adapter->mac());
    player.real_lead = SteadyNow() - now;
    first = std::min(first, player.replay->due());
  }
  return first != kNever ? first : now;
}

Time VirtualHost::Outside::NextFrame() const {
  Time next = kNever;
  for (const Player& player : players) next = std::min(next, player.replay->due());
  return next;
}

bool VirtualHost::Outside::PlayFrame(Time now) {
  const auto first =
      std::ranges::min_element(players, {}, [](const Player& each) { return each.replay->due(); });
  if (first == players.end() || first->replay->due() > now) return false;
  Replay& replay = *first->replay;
  first->adapter->Receive(PlainFrame(replay.frame()));
  replay.Next();
  empty_polls = 0;
  const auto tell = [&](const std::string& text) {
    if (fabric.report())
      fabric.report()({Report::Kind::kFailedWork, first->node, "the replay", text});
  };
  if (replay.stale_checksums() != 0 && !replay.options().mend_checksums &&
      !std::exchange(first->has_warned, true)) {
    tell("frame " + std::to_string(replay.frames_played()) +
         " has a wrong checksum, as offloading leaves in captures, and more may follow; the "
         "setting mend-checksums fills them in");
  }
  if (!replay.has_ended()) return true;
  if (!replay.status().ok()) tell(std::string(replay.status().message()));
  players.erase(first);
  return true;
}

bool VirtualHost::Outside::IsQuiet() {
  // The clock jumps only after this many empty polls, so that a program which polls several queues
  // in turn gets round to the one that has a frame.
  constexpr uint32_t kPollsBeforeJump = 16;
  const auto is_virtual = [](const Player& each) {
    return each.replay->options().pace == Pace::kVirtual;
  };
  if (players.empty() || !std::ranges::all_of(players, is_virtual)) return false;
  empty_polls = std::min(empty_polls + 1, kPollsBeforeJump + 1);
  return empty_polls > kPollsBeforeJump;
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
