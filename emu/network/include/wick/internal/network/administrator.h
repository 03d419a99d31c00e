// The built-in subnet administrator: nodes, ports, paths and multicast groups.
#pragma once

#include <map>
#include <set>

#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

class Administrator {
 public:
  explicit Administrator(Subnet& subnet);

  // Gives the datagrams that go back.
  std::vector<mad::Mad> Answer(u16 slid, const mad::Mad& request);

 private:
  using Records = std::vector<std::vector<u8>>;
  struct Group {
    mad::MemberRecord record;
    std::map<u32, u8> members{};  // Their join states, by port.
  };
  struct Transfer {
    std::vector<u8> whole;
    u32 sent = 1;
  };

  std::vector<mad::Mad> Continue(u16 slid, const mad::Mad& ack);
  u16 Find(u16 slid, const mad::Mad& request, Records& found);
  void FindNodes(const mad::Mad& request, Records& found) const;
  void FindPorts(const mad::Mad& request, Records& found) const;
  void FindPaths(u16 slid, const mad::Mad& request, Records& found) const;
  void FindGroups(const mad::Mad& request, Records& found) const;
  u16 Join(const mad::Mad& request, Records& found);
  u16 Leave(const mad::Mad& request, Records& found);
  std::vector<u32> EndPorts(std::optional<u16> lid, std::optional<Gid> gid) const;
  // Of the asker's subnet.
  std::vector<u32> LocalPorts(std::optional<u16> lid, std::optional<Gid> gid) const;
  Group* AddGroup(mad::MemberRecord record);

  Subnet& subnet_;
  u32 asked_in_ = 0;  // The subnet from which the request at hand has come.
  std::map<Gid, Group> groups_;
  std::map<std::pair<u16, u64>, Transfer> transfers_;  // By LID and transaction.
};

}  // namespace wick::emu::internal
