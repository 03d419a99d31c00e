#include "adapter_plan.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"

namespace wick::tool {
namespace {

using Adapter = shim::Settings::Adapter;

std::vector<int> NumaNodesOfHost() {
  std::vector<int> nodes;
  std::error_code none;
  for (const fs::directory_entry& entry :
       fs::directory_iterator("/sys/devices/system/node", none)) {
    const std::string name = entry.path().filename();
    if (int node = 0; absl::SimpleAtoi(absl::StripPrefix(name, "node"), &node))
      nodes.push_back(node);
  }
  std::ranges::sort(nodes);
  return nodes;
}

// The host's NUMA node that a card is shown on. A lone card gets -1, which is how Linux says that a
// device is on no node in particular.
int NumaNodeOf(const CardOptions& cards, uint32_t card) {
  if (!cards.numa_nodes.empty()) return cards.numa_nodes[card];
  const std::vector<int> nodes = cards.count > 1 ? NumaNodesOfHost() : std::vector<int>();
  return nodes.empty() ? -1 : nodes[card * nodes.size() / cards.count];
}

// A node's cards each have a bus, and the nodes of a run each have a slot. Functions beyond a
// slot's eight spill into the next, as SR-IOV's do.
Adapter Function(uint32_t port_id, uint32_t card, uint32_t slot, uint32_t function, int numa_node) {
  Adapter adapter{};
  adapter.port_id = port_id;
  adapter.numa_node = numa_node;
  adapter.parent = Adapter::kNone;
  absl::SNPrintF(adapter.pci_address, sizeof(adapter.pci_address), WICK_PCI_DOMAIN ":%02x:%02x.%d",
                 card, slot + function / 8, function % 8);
  return adapter;
}

void AddVirtualFunctions(uint32_t count, std::vector<Adapter>& adapters) {
  const auto ports = static_cast<uint32_t>(adapters.size());
  for (uint32_t port = 0; port < ports; ++port) {
    adapters[port].first_child = adapters.size();
    adapters[port].children = count;
    for (uint32_t i = 0; i < count; ++i) {
      Adapter function = Function(internal::VirtualPortId(adapters[port].port_id, i), 0, 1,
                                  adapters.size(), adapters[port].numa_node);
      function.parent = port;
      adapters.push_back(function);
    }
  }
}

void AddBonds(BondMode mode, std::vector<Adapter>& adapters) {
  const size_t count = adapters.size() / 2;
  std::vector<Adapter> bonds;
  for (size_t i = 0; i < count; ++i) {
    Adapter& bond = bonds.emplace_back(adapters[2 * i]);
    bond.role =
        mode == BondMode::kHashed ? Adapter::Role::kHashedBond : Adapter::Role::kActiveBackupBond;
    bond.first_child = count + 2 * i;
    bond.children = 2;
    for (Adapter& port : std::span(adapters).subspan(2 * i, 2)) {
      port.role = Adapter::Role::kInBond;
      port.parent = i;
    }
  }
  adapters.insert(adapters.begin(), bonds.begin(), bonds.end());
}

}  // namespace

absl::Status PlanAdapters(std::span<const uint32_t> nodes, const CardOptions& cards, uint32_t ports,
                          shim::Settings& settings) {
  if (nodes.size() > 1 && cards.virtual_functions != 0) {
    return absl::InvalidArgumentError("--vfs and --vf take one node");
  }
  std::vector<Adapter> adapters;
  for (uint32_t slot = 1; slot <= nodes.size(); ++slot) {
    for (uint32_t index = 0; index < cards.count * ports; ++index) {
      adapters.push_back(Function(internal::PortId(nodes[slot - 1], index), index / ports, slot,
                                  index % ports, NumaNodeOf(cards, index / ports)));
    }
  }
  if (cards.virtual_functions != 0) AddVirtualFunctions(cards.virtual_functions, adapters);
  if (cards.virtual_function) {
    adapters = {adapters[ports + *cards.virtual_function]};
    adapters[0].parent = Adapter::kNone;
  }
  const size_t devices = cards.bond ? adapters.size() / 2 : adapters.size();
  if (cards.bond) AddBonds(*cards.bond, adapters);
  if (adapters.size() > shim::kMaxAdapters) {
    return absl::InvalidArgumentError(
        absl::StrFormat("that makes %d functions and bonds, and a run can have %d", adapters.size(),
                        shim::kMaxAdapters));
  }
  settings.adapter_count = adapters.size();
  settings.device_count = devices;
  std::ranges::copy(adapters, settings.adapters);
  for (uint32_t i = 0; i < devices; ++i) {
    absl::SNPrintF(settings.adapters[i].name, sizeof(Adapter::name), "mlx5_%s%d",
                   cards.bond ? "bond_" : "", i);
  }
  return absl::OkStatus();
}

}  // namespace wick::tool
