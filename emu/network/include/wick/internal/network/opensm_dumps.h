// Takes the routes that OpenSM has dumped.
#pragma once

#include "wick/internal/network/paths.h"

namespace wick::emu::internal {

// Replaces the built-in manager's LIDs, linear tables and lane maps with those in the folder, where
// `opensm -D 0x43 --dump_files_dir FOLDER` leaves them. Ports are matched by their GUIDs. Call it
// before adapters are attached; the next Sweep routes anew. After an error the tables are
// undefined.
absl::StatusOr<PathLevels> LoadTables(Subnet& subnet, const std::string& folder);

// Levels that are known path by path, as from a subnet administrator. Any other path has level 0.
class LevelTable {
 public:
  explicit LevelTable(const Subnet& subnet) : subnet_(&subnet) {}

  void Set(u32 from, u16 dlid, u8 level);
  bool Has(u32 from, u16 dlid) const;
  PathLevels Finish(std::string origin) &&;

 private:
  static constexpr u8 kUnknown = 0xff;

  const Subnet* subnet_;
  std::vector<std::vector<u8>> levels_;  // By port and LID.
};

}  // namespace wick::emu::internal
