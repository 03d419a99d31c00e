// What joins an adapter's port to its place in a subnet.
#pragma once

#include "wick/internal/network/management.h"

namespace wick::emu::internal {

struct SubnetAttachment final : Attachment {
  // `function` tells the functions of one port apart.
  SubnetAttachment(Subnet& of_subnet, Management& its_management, u32 port, u32 function = 0)
      : subnet(of_subnet), management(its_management), index(port), owner(function) {}

  SubnetPort& port() const { return subnet.ports[index]; }

  void Fit(const Profile& model) override { subnet.FitAdapter(index, model); }
  u32 generation() const override { return subnet.generation(); }
  View Read() const override {
    return {port().info, subnet.Pkeys(index), port().guid, subnet.NodeAt(index).guid,
            port().reregistrations};
  }
  std::optional<mad::Mad> Ask(const mad::Mad& request, bool checks_key) override {
    return management.Ask(index, request, checks_key);
  }
  void CountViolations(u16 of_pkeys, u16 of_qkeys) override {
    port()[Tally::kPkeyViolations] += of_pkeys;
    port()[Tally::kQkeyViolations] += of_qkeys;
  }
  void ChangeCapabilities(u32 changed, u32 mask) override {
    port().capability_owner = owner;
    management.SetCapabilities(index,
                               (port().info.capability_mask() & ~changed) | (mask & changed));
  }

  Subnet& subnet;
  Management& management;
  const u32 index, owner;
};

}  // namespace wick::emu::internal
