// Plays a capture into the port of a node on a shared fabric.
#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/strings/str_format.h"
#include "fabric_commands.h"
#include "wick/internal/shared_fabric/launcher.h"
#include "wick/internal/shared_fabric/member.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using emu::internal::Member;

constexpr auto kLongestNap = std::chrono::microseconds(200);

bool AnyListener(Member& member, uint32_t node,
                 absl::FunctionRef<bool(emu::internal::MemberId)> condition) {
  const emu::internal::Directory& directory = member.directory();
  return std::ranges::any_of(std::span(directory.seats).first(directory.seats_in_use),
                             [&](const emu::internal::Seat& seat) {
                               return seat.id != 0 && seat.port_id == node && seat.takes_frames &&
                                      condition(seat.id);
                             });
}

// Joins on the highest node that will have it. The receiver's node may belong to a guest, which
// shares its node with nobody.
absl::StatusOr<std::unique_ptr<Member>> JoinAnywhere(const SharedFabric& fabric) {
  for (uint32_t node = internal::kSharedNodes;; --node) {
    auto member =
        Member::Join(fabric.folder(), {0, node, message::Role::kProcess}, emu::PrintReport);
    if (member.ok() || node == 1) return member;
  }
}

absl::Status PlayInto(Member& member, uint32_t node, emu::Replay& replay) {
  if (!AnyListener(member, node, [](auto) { return true; })) {
    return absl::FailedPreconditionError(
        absl::StrFormat("nothing on node %d takes frames; start the receiver first", node));
  }
  bool is_lost = false;
  member.on_lost = [&] { is_lost = true; };
  const auto has_unread = [&](auto reader) { return member.peers().HasUnread(reader); };
  replay.Start(member.directory().Now(), internal::NodeMac(node));
  while (!replay.has_ended() || member.NextDeadline() != emu::kNever ||
         member.peers().has_backlog() || AnyListener(member, node, has_unread)) {
    if (is_lost) return absl::UnavailableError("the fabric has gone down");
    const emu::Time now = member.directory().Now();
    member.Tick(now);
    member.Receive([](const emu::Packet&) {});
    // A receiver that falls behind holds the replay back.
    const bool may_send = replay.due() <= now && !member.peers().has_backlog();
    if (may_send) {
      member.PlayInto(node, emu::PlainFrame(replay.frame()));
      replay.Next();
    }
    member.Finish();
    if (may_send) continue;
    member.peers().NudgeStragglers(/*all=*/false);
    if (replay.due() <= now || replay.due() - now > kLongestNap) {
      std::this_thread::sleep_for(kLongestNap / 2);
    }
  }
  return replay.status();
}

}  // namespace

absl::Status RunPlay(const std::string& fabric_name, const PlayOptions& options, bool json,
                     Json& result) {
  WICK_ASSIGN_OR_RETURN(const auto replay, emu::Replay::Open(options.file, options.replay));
  WICK_ASSIGN_OR_RETURN(const SharedFabric fabric, SharedFabric::Find(fabric_name));
  WICK_ASSIGN_OR_RETURN(const uint32_t node, fabric.ChooseNode(options.node));
  WICK_ASSIGN_OR_RETURN(const auto member, JoinAnywhere(fabric));
  absl::Status played = PlayInto(*member, node, *replay);
  result["frames"] = replay->frames_played();
  result["frames_cut_short"] = replay->frames_cut_short();
  result["stale_checksums"] = replay->stale_checksums();
  if (replay->stale_checksums() != 0 && !options.replay.mend_checksums) {
    std::cerr << absl::StrFormat(
        "wick: %d frames have a wrong checksum, as offloading leaves in "
        "captures; --mend-checksums fills them in\n",
        replay->stale_checksums());
  }
  if (!json) {
    std::cout << absl::StrFormat("%d frames played, %d of them captured only in part\n",
                                 replay->frames_played(), replay->frames_cut_short());
  }
  return played;
}

}  // namespace wick::tool
