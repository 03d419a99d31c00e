// The path from one end port to another, as a subnet administrator would give it.
#pragma once

#include <functional>

#include "wick/emu/route.h"
#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

// The service levels that a subnet's manager means its paths to have.
struct PathLevels {
  // Between two end ports, to the LID that lies `offset` above the base LID of `to`.
  u8 Between(u32 from, u32 to, u8 offset = 0) const { return find ? find(from, to, offset) : 0; }

  std::function<u8(u32 from, u32 to, u8 offset)> find{};  // Empty if all have level 0.
  std::string origin{};  // For the user: where they come from, or what is assumed.
};

struct Path {
  u16 dlid;
  u8 level;
  bool needs_grh;  // It leads through a router, whose LID `dlid` is. Give it a hop limit too.
};

// Both give nothing unless a packet would arrive now. The first gives level 0, which is safe on the
// built-in manager's routes.
std::optional<Path> FindPath(const Subnet& subnet, u32 from, u32 to);
std::optional<Path> FindPath(const Subnet& subnet, u32 from, u32 to, const PathLevels& levels);
// The same, to the LID at that offset. It adds the ports by which the packet leaves each node.
std::optional<Path> TracePath(const Subnet& subnet, u32 from, u32 to, u8 level, u8 offset,
                              Subnet::Exits& exits);

// Why TracePath finds none.
std::string ExplainNoPath(const Subnet& subnet, u32 from, u32 to, u8 level, u8 offset);
// What is wrong with a route to a port of another subnet. Empty for any other route.
std::string ExplainSubnets(const Subnet& subnet, u32 from, const Route& route);

}  // namespace wick::emu::internal
