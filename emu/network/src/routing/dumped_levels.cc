// OpenSM dumps no service levels. Those of torus-2QoS follow from its coordinates, and those of the
// other engines that use any are known only to its administrator.
#include "routing/dumped_levels.h"

#include "absl/strings/match.h"
#include "routing/dump_file.h"
#include "wick/internal/network/opensm_dumps.h"
#include "wick/internal/network/route_check.h"

namespace wick::emu::internal {
namespace {

constexpr char kSaveThePaths[] = "save what 'saquery -p' prints in that folder, while OpenSM runs";

// The engine that last routed, by a log in the folder. Empty if there is none.
std::string FindEngine(const std::filesystem::path& folder) {
  std::string engine;
  for (DumpFile log(folder / "opensm.log"); log.Next();) {
    const size_t end = log.rest.find(" tables configured on all switches");
    if (end == absl::string_view::npos) continue;
    const absl::string_view before = log.rest.substr(0, end);
    engine = std::string(before.substr(before.rfind(' ') + 1));
  }
  return engine;
}

std::optional<std::filesystem::path> FindPathRecords(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> found;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (!entry.is_regular_file(ignored)) continue;
    std::string start(256, 0);
    std::ifstream(entry.path()).read(start.data(), start.size());
    if (absl::StrContains(start, "PathRecord dump")) found.push_back(entry.path());
  }
  return found.empty() ? std::nullopt : std::optional(std::ranges::min(found));
}

// Each record has lines such as "dlid......5", "slid......2" and "sl......0x1", in that order.
absl::StatusOr<PathLevels> ReadPathRecords(const Subnet& subnet, const std::vector<u32>& ends,
                                           DumpFile& file) {
  std::vector<u32> port_of_lid(kFirstMulticastLid, kNoPort);
  for (const u32 port : ends) {
    const mad::PortInfo& info = subnet.ports[port].info;
    std::fill_n(port_of_lid.begin() + info.lid(), 1 << info.lmc(), port);
  }
  LevelTable table(subnet);
  u64 slid = 0, dlid = 0;
  while (file.Next()) {
    const absl::string_view field = file.rest.substr(0, file.rest.find('.'));
    if (field != "slid" && field != "dlid" && field != "sl") continue;
    file.rest.remove_prefix(
        std::min(file.rest.find_first_not_of('.', field.size()), file.rest.size()));
    const u64 value = file.Number(absl::StartsWith(file.rest, "0x") ? 16 : 10).value_or(UINT64_MAX);
    if (field != "sl") {
      if (value >= port_of_lid.size() || port_of_lid[value] == kNoPort) {
        return file.Error("no port has this LID, so the paths are not those of these tables");
      }
      (field == "slid" ? slid : dlid) = value;
      continue;
    }
    if (slid == 0 || dlid == 0 || value >= kServiceLevels)
      return file.Error("expected a dlid, an slid and then a service level up to 15");
    table.Set(port_of_lid[std::exchange(slid, 0)], std::exchange(dlid, 0), value);
  }
  for (const u32 from : ends) {
    for (const u32 to : ends) {
      if (from == to || subnet.NodeAt(from).number == 0 || subnet.NodeAt(to).number == 0 ||
          table.Has(from, subnet.ports[to].info.lid()) || !FindPath(subnet, from, to)) {
        continue;
      }
      return file.Error("it has no path from %s to %s, so it is cut short", subnet.NameOf(from),
                        subnet.NameOf(to));
    }
  }
  return std::move(table).Finish("the path records in " + file.name());
}

// "switch 1,0,2 GUID 0x2c90300100001 (name)". A path has a bit of its level for each dimension,
// which is set if the way round the ring's end is the shorter.
absl::StatusOr<PathLevels> ReadTorus(const Subnet& subnet, const std::vector<u32>& ends,
                                     DumpFile& file) {
  using Place = std::array<int, 3>;
  std::vector<Place> places(subnet.ports.size(), {-1});
  Place radixes{};
  while (file.Next()) {
    Place place{};
    for (size_t i = 0; i < place.size(); ++i) {
      const auto coordinate = file.Take(i == 0 ? "switch" : ",") ? file.Number() : std::nullopt;
      if (!coordinate || *coordinate > Topology::kMaxLids)
        return file.Error("expected a switch and its three coordinates");
      place[i] = *coordinate;
      radixes[i] = std::max(radixes[i], place[i] + 1);
    }
    const u32 port = subnet.PortOfGuid(file.NumberAfter("GUID", 16).value_or(0));
    if (port == kNoPort) return file.Error("the topology has no switch of this GUID");
    places[port] = place;
  }
  for (const u32 end : ends) {
    const u32 hub = subnet.IsSwitch(end) ? end : subnet.EndPort(subnet.ports[end].peer);
    if (places[hub][0] < 0)
      return file.Error("it lacks \"%s\", so it is cut short", subnet.NodeAt(hub).Description());
    places[end] = places[hub];
  }
  const auto find = [places = std::move(places), radixes](u32 from, u32 to, u8 /*offset*/) {
    u8 level = 0;
    for (size_t i = 0; i < radixes.size() && places[from][0] >= 0 && places[to][0] >= 0; ++i) {
      if (2 * std::abs(places[from][i] - places[to][i]) > radixes[i]) level |= 1 << i;
    }
    return level;
  };
  return PathLevels{find, "those of torus-2QoS, by the coordinates in " + file.name()};
}

}  // namespace

void LevelTable::Set(u32 from, u16 dlid, u8 level) {
  levels_.resize(subnet_->ports.size());
  if (dlid >= levels_[from].size()) levels_[from].resize(dlid + 1, kUnknown);
  levels_[from][dlid] = level;
}

bool LevelTable::Has(u32 from, u16 dlid) const {
  return from < levels_.size() && dlid < levels_[from].size() && levels_[from][dlid] != kUnknown;
}

PathLevels LevelTable::Finish(std::string origin) && {
  std::vector<u16> lids;
  for (const SubnetPort& port : subnet_->ports) lids.push_back(port.info.lid());
  const auto find = [table = std::make_shared<const LevelTable>(std::move(*this)),
                     lids = std::move(lids)](u32 from, u32 to, u8 offset) {
    for (const u16 dlid : {static_cast<u16>(lids[to] + offset), lids[to]}) {
      if (table->Has(from, dlid)) return table->levels_[from][dlid];
    }
    return u8{0};
  };
  return {find, std::move(origin)};
}

absl::StatusOr<PathLevels> FindDumpedLevels(const Subnet& subnet, const std::vector<u32>& ends,
                                            const std::filesystem::path& folder,
                                            bool has_lane_maps) {
  if (const auto path = FindPathRecords(folder)) {
    DumpFile records(*path);
    return ReadPathRecords(subnet, ends, records);
  }
  const std::string engine = FindEngine(folder);
  // An earlier run may have left its coordinates behind.
  if (DumpFile torus(folder / "opensm-torus.dump");
      torus.exists() && (engine.empty() || engine == "torus-2QoS")) {
    if (!has_lane_maps)
      return torus.Error("torus-2QoS needs its lane maps, and opensm-sl2vl.dump is missing");
    return ReadTorus(subnet, ends, torus);
  }
  const bool has_levels =
      engine == "torus-2QoS" || engine == "dfsssp" || engine == "lash" || engine == "nue";
  if (!engine.empty() && !has_levels)
    return PathLevels{{}, "level 0, as " + engine + " gives every path"};
  if (engine.empty() && !has_lane_maps) {
    return PathLevels{
        {},
        "level 0, assumed since OpenSM dumped no lane maps; if its engine gives others, " +
            std::string(kSaveThePaths)};
  }
  const PathLevels zero = {
      {},
      "level 0, assumed, on which there is no credit loop; for OpenSM's own, " +
          std::string(kSaveThePaths)};
  if (CheckRoutes(subnet, &zero).loop.empty()) return zero;
  return absl::FailedPreconditionError(absl::StrFormat(
      "%s: the routes have a credit loop on service level 0, and %s; %s", folder.string(),
      has_levels ? "no file has the levels by which " + engine + " avoids it"
                 : "neither opensm.log nor any other file says whether the paths use other levels",
      kSaveThePaths));
}

}  // namespace wick::emu::internal
