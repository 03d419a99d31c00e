// What joins an adapter's port to its place in a subnet.
#pragma once

#include "wick/internal/network/management.h"
#include "wick/internal/network/paths.h"

namespace wick::emu::internal {

struct SubnetAttachment final : Attachment {
  // `function` tells the functions of one port apart.
  SubnetAttachment(Subnet& of_subnet, Management& its_management, u32 port, u32 function = 0)
      : subnet(of_subnet), management(its_management), index(port), owner(function) {}

  SubnetPort& port() const { return subnet.ports[index]; }

  void Fit(const Profile& model) override { subnet.FitAdapter(index, model); }
  PhysicalLayer& cable() override { return port().physical; }
  u32 generation() const override { return subnet.generation(); }
  View Read() const override {
    return {port().info, subnet.Pkeys(index), virtual_guid.value_or(port().guid),
            virtual_guid.value_or(subnet.FunctionGuid(index)), port().reregistrations};
  }
  const CongestionTables& congestion_tables() const override { return subnet.Throttling(index); }
  std::optional<mad::Mad> Ask(const mad::Mad& request, bool checks_key) override {
    return management.Ask(index, request, checks_key);
  }
  std::string ExplainLoss(const Route& route) const override {
    return ExplainSubnets(subnet, index, route);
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
  std::optional<u64> virtual_guid;  // A virtual function has it in place of the port's two.
};

}  // namespace wick::emu::internal
