#include "wick/internal/network/opensm_dumps.h"

#include <map>

#include "absl/strings/match.h"
#include "routing/dump_file.h"
#include "routing/dumped_levels.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

class DumpLoader {
 public:
  DumpLoader(Subnet& subnet, const std::string& folder) : subnet_(subnet), folder_(folder) {}

  absl::StatusOr<PathLevels> Load() && {
    DumpFile links(folder_ / "opensm-subnet.lst"), tables(folder_ / "opensm-lfts.dump");
    DumpFile old_tables(folder_ / "opensm.fdbs"), lanes(folder_ / "opensm-sl2vl.dump");
    if (std::error_code ignored; !std::filesystem::is_directory(folder_, ignored)) {
      return absl::NotFoundError(folder_.string() + ": there is no such folder");
    }
    if (!tables.exists() && !(old_tables.exists() && links.exists())) {
      return absl::NotFoundError(
          folder_.string() +
          ": it has neither opensm-lfts.dump, nor opensm.fdbs and opensm-subnet.lst; OpenSM writes "
          "them with -D 0x43 --dump_files_dir FOLDER");
    }
    if (links.exists()) WICK_RETURN_IF_ERROR(ReadLinks(links));
    DumpFile& chosen = tables.exists() ? tables : old_tables;
    WICK_RETURN_IF_ERROR(tables.exists() ? ReadLinearTables(chosen) : ReadFdbs(chosen));
    WICK_RETURN_IF_ERROR(FindEnds(chosen));
    WICK_RETURN_IF_ERROR(Apply(chosen));
    if (lanes.exists()) WICK_RETURN_IF_ERROR(ReadLaneMaps(lanes));
    subnet_.NoteChange();
    return FindDumpedLevels(subnet_, ends_, folder_, lanes.exists());
  }

 private:
  static constexpr char kOfAnother[] = "so the dump is of another topology";
  struct Lids {
    u16 first, last;
  };

  absl::StatusOr<u32> EndPortOf(const DumpFile& file, std::optional<u64> guid) const {
    if (!guid) return file.Error("expected a GUID; the file may be cut short");
    const u32 port = subnet_.PortOfGuid(*guid);
    if (port == kNoPort) return file.Error("no port has the GUID %#x, %s", *guid, kOfAnother);
    return port;
  }

  absl::StatusOr<std::vector<u8>*> StartTable(const DumpFile& file, std::optional<u64> guid) {
    WICK_ASSIGN_OR_RETURN(const u32 port, EndPortOf(file, guid));
    if (!subnet_.IsSwitch(port))
      return file.Error("%s is no switch's port, %s", subnet_.NameOf(port), kOfAnother);
    return &(tables_[port] = {});
  }

  absl::Status NoteLid(const DumpFile& file, u32 port, u64 lid) {
    if (lid == 0 || lid >= kFirstMulticastLid) return file.Error("%d is no unicast LID", lid);
    const auto own = static_cast<u16>(lid);
    Lids& lids = lids_.emplace(port, Lids{own, own}).first->second;
    lids = {std::min(lids.first, own), std::max(lids.last, own)};
    return absl::OkStatus();
  }

  // "{ SW Ports:04 ... PortGUID:0002c90300100001 ... {name} LID:0003 PN:01 }". An adapter's port is
  // found by its GUID alone, since a topology from `ibnetdiscover --ports` does not know its node.
  absl::StatusOr<u32> ReadLinkEnd(DumpFile& file) {
    WICK_ASSIGN_OR_RETURN(const u32 end, EndPortOf(file, file.NumberAfter("PortGUID:", 16)));
    const auto lid = file.NumberAfter("} LID:", 16), number = file.NumberAfter("PN:", 16);
    if (!lid || !number || !file.Take("}"))
      return file.Error("expected a link's two ends; the file may be cut short");
    WICK_RETURN_IF_ERROR(NoteLid(file, end, *lid));
    if (!subnet_.IsSwitch(end)) return end;
    if (*number == 0 || *number > subnet_.NodeAt(end).port_count) {
      return file.Error("\"%s\" has no port %d, %s", subnet_.NodeAt(end).Description(), *number,
                        kOfAnother);
    }
    return end + *number;
  }

  // Each link is listed from both ends. One that is not listed at all was down.
  absl::Status ReadLinks(DumpFile& file) {
    std::vector<bool> is_listed(subnet_.ports.size());
    while (file.Next()) {
      if (file.Take("#")) continue;
      WICK_ASSIGN_OR_RETURN(const u32 near, ReadLinkEnd(file));
      WICK_ASSIGN_OR_RETURN(const u32 far, ReadLinkEnd(file));
      if (subnet_.ports[near].peer != far) {
        return file.Error("no cable joins %s and %s, %s", subnet_.NameOf(near), subnet_.NameOf(far),
                          kOfAnother);
      }
      is_listed[near] = true;
    }
    for (u32 port = 0; port < is_listed.size(); ++port) {
      if (is_listed[port] && !is_listed[subnet_.ports[port].peer]) {
        return file.Error("the link at %s is listed from one end only, so the file is cut short",
                          subnet_.NameOf(port));
      }
    }
    return absl::OkStatus();
  }

  static absl::Status SetRoute(const DumpFile& file, std::vector<u8>* table, std::optional<u64> lid,
                               std::optional<u64> port) {
    if (table == nullptr || !lid || !port || *lid >= kFirstMulticastLid || *port > kNoRoute) {
      return file.Error("expected a switch, or one of its LIDs and a port");
    }
    if (*lid >= table->size()) table->resize(*lid + 1, kNoRoute);
    (*table)[*lid] = *port;
    return absl::OkStatus();
  }

  // "Unicast lids [0-36] of switch Lid 3 guid 0x... ('name'):", then lines such as
  // "0x0001 002 # Channel Adapter portguid 0x...: 'name'", and "36 lids dumped". What dump_fts
  // prints differs only in its headings.
  absl::Status ReadLinearTables(DumpFile& file) {
    std::vector<u8>* table = nullptr;
    while (file.Next()) {
      if (file.Take("#") || file.Take("Lid ") || file.Take("Port ")) continue;
      if (file.Take("Unicast lids")) {
        if (table != nullptr) return file.Error("the table before this one has no end");
        WICK_ASSIGN_OR_RETURN(table, StartTable(file, file.NumberAfter(" guid ", 16)));
      } else if (absl::EndsWith(file.rest, "lids dumped")) {
        table = nullptr;
      } else {
        const auto lid = file.Number(16), port = file.Number();
        WICK_RETURN_IF_ERROR(SetRoute(file, table, lid, port));
        if (!file.SkipPast("portguid")) continue;
        const auto guid = file.Number(16);
        WICK_ASSIGN_OR_RETURN(const u32 end, EndPortOf(file, file.Take(":") ? guid : std::nullopt));
        WICK_RETURN_IF_ERROR(NoteLid(file, end, lid.value_or(0)));
      }
    }
    return table != nullptr ? file.Error("its last table has no end, so it is cut short")
                            : absl::OkStatus();
  }

  // "dump_ucast_routes: Switch 0x...", then a line for each LID: "0x0001 : 002  : 01   : yes".
  absl::Status ReadFdbs(DumpFile& file) {
    std::vector<u8>* table = nullptr;
    while (file.Next()) {
      if (file.Take("#") || file.Take("LID")) continue;
      if (file.SkipPast("Switch")) {
        WICK_ASSIGN_OR_RETURN(table, StartTable(file, file.Number(16)));
        continue;
      }
      const auto lid = file.Number(16);
      std::optional<u64> port = kNoRoute;
      if (!file.Take(":") || !file.Take("UNREACHABLE")) {
        port = file.Number();
        if (!file.Take(":")) port.reset();
      }
      WICK_RETURN_IF_ERROR(SetRoute(file, table, lid, port));
    }
    for (const auto& [port, each] : tables_) {
      if (each.size() > table->size())
        return file.Error("its last table is shorter than the others, so it is cut short");
    }
    return absl::OkStatus();
  }

  // The dump must cover the whole of each subnet that it touches.
  absl::Status FindEnds(const DumpFile& file) {
    if (tables_.empty()) return file.Error("it has no table");
    std::vector<bool> is_touched(subnet_.subnet_count());
    for (const auto& [port, table] : tables_) is_touched[subnet_.ports[port].subnet] = true;
    for (const u32 port : subnet_.end_ports()) {
      if (!is_touched[subnet_.ports[port].subnet]) continue;
      if (!lids_.contains(port) || (subnet_.IsSwitch(port) && !tables_.contains(port))) {
        return file.Error("it lacks %s, so it is cut short or of another topology",
                          subnet_.NameOf(port));
      }
      ends_.push_back(port);
    }
    return absl::OkStatus();
  }

  absl::Status Apply(const DumpFile& file) {
    std::vector<bool> is_taken(kFirstMulticastLid);
    for (const u32 port : ends_) {
      const auto [first, last] = lids_.at(port);
      const u32 count = last - first + 1;
      const auto block = is_taken.begin() + first;
      if (!std::has_single_bit(count) || count > 128 || first % count != 0 ||
          std::count(block, block + count, true) != 0) {
        return file.Error(
            "%s cannot have the LIDs from %d to %d; the folder's files may be of different runs",
            subnet_.NameOf(port), first, last);
      }
      std::fill_n(block, count, true);
      const u32 peer = subnet_.ports[port].peer;
      if (!subnet_.IsSwitch(port) && subnet_.IsSwitch(peer)) {
        const std::vector<u8>& table = tables_.at(subnet_.EndPort(peer));
        if (first < table.size() && table[first] != kNoRoute &&
            table[first] != subnet_.ports[peer].number) {
          return file.Error("%s is cabled to %s, whose table has it at port %d, %s",
                            subnet_.NameOf(port), subnet_.NameOf(peer), table[first], kOfAnother);
        }
      }
      subnet_.ports[port].info.set_lid(first).set_lmc(std::countr_zero(count));
      subnet_.ResetLanes(subnet_.NodeAt(port));
    }
    for (const auto& [port, table] : tables_) {
      const std::span<u8> own = subnet_.LinearTable(subnet_.NodeAt(port));
      // Only what differs is written, so that pages that were never used stay so.
      for (size_t lid = 0; lid < own.size(); ++lid) {
        const u8 entry = ~(lid < table.size() ? table[lid] : kNoRoute);
        if (own[lid] != entry) own[lid] = entry;
      }
      subnet_.NodeAt(port).info.set_linear_top(Topology::kMaxLids);
    }
    for (const u32 seat : ends_) {
      if (!subnet_.ports[seat].has_builtin_manager) continue;
      for (const u32 port : ends_) {
        if (subnet_.ports[port].subnet == subnet_.ports[seat].subnet)
          subnet_.ports[port].info.set_manager_lid(subnet_.ports[seat].info.lid());
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadLaneMap(DumpFile& file, u32 end) const {
    const auto in = file.Number(), out = file.Number();
    if (end == kNoPort || !in || !out || !file.Take(":"))
      return file.Error("expected two ports and their lanes");
    if (std::max(*in, *out) > subnet_.NodeAt(end).port_count)
      return file.Error("there is no such port, %s", kOfAnother);
    const bool is_switch = subnet_.IsSwitch(end);
    for (u8 level = 0; level < kServiceLevels; ++level) {
      const auto lane = file.Number();
      if (!lane || *lane > kManagementLane)
        return file.Error("expected 16 lanes; the file may be cut short");
      subnet_.SetLane(is_switch ? end + *in : end, is_switch ? end + *out : end, level, *lane);
    }
    return absl::OkStatus();
  }

  // "Switch 0x..., base LID 3, "name"", then between two rules lines such as "1 2 : 0 1 0 1 ...".
  absl::Status ReadLaneMaps(DumpFile& file) const {
    std::vector<u32> rules(subnet_.ports.size());
    for (u32 end = kNoPort; file.Next();) {
      if (file.Take("#")) {
        if (end != kNoPort && file.Take("-")) ++rules[end];
      } else if (absl::ascii_isdigit(file.rest[0])) {
        WICK_RETURN_IF_ERROR(ReadLaneMap(file, end));
      } else {
        WICK_ASSIGN_OR_RETURN(end, EndPortOf(file, file.NumberAfter(" 0x", 16)));
      }
    }
    for (const u32 end : ends_) {
      if (rules[end] < 2)
        return file.Error("it lacks lane maps of %s, so it is cut short", subnet_.NameOf(end));
    }
    return absl::OkStatus();
  }

  Subnet& subnet_;
  const std::filesystem::path folder_;
  std::map<u32, Lids> lids_;               // By end port.
  std::map<u32, std::vector<u8>> tables_;  // By a switch's port 0.
  std::vector<u32> ends_;
};

}  // namespace

absl::StatusOr<PathLevels> LoadTables(Subnet& subnet, const std::string& folder) {
  return DumpLoader(subnet, folder).Load();
}

}  // namespace wick::emu::internal
