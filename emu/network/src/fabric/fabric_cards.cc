// How cards are plugged into a Fabric, and get their addresses.
#include "absl/strings/str_format.h"
#include "fabric/cable.h"
#include "wick/internal/adapter/physical_layer.h"
#include "wick/node_address.h"
#include "wick/status_macros.h"

namespace wick::emu {

using wick::internal::NodeOfPortId;
using wick::internal::PortId;
using wick::internal::VirtualPortId;

Adapter& Fabric::AddAdapter(uint32_t node, const AdapterOptions& options, Bus& bus) {
  return *AddCard(node, options, std::array{&bus}).value().front();
}

absl::Status Fabric::CheckRoom(uint32_t node, size_t first, size_t ports,
                               uint32_t virtual_functions) const {
  if (ports == 0 || ports > internal::Card::kMaxPorts) {
    return absl::InvalidArgumentError(absl::StrFormat("a card has one port or two, not %d", ports));
  }
  const size_t most =
      switches_ ? std::max(switches_->CablesOf(node), 1U) : wick::internal::kMaxPortsOfNode;
  if (first + ports > most) {
    return absl::FailedPreconditionError(
        absl::StrFormat("node %d would have %d ports, and this fabric cables at most %d", node,
                        first + ports, most));
  }
  if (virtual_functions > wick::internal::kMaxVirtualFunctions) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a port has at most %d virtual functions, not %d",
                        wick::internal::kMaxVirtualFunctions, virtual_functions));
  }
  if (virtual_functions != 0 && (first != 0 || switches_)) {
    return absl::FailedPreconditionError(
        "only a node's first card can have virtual functions, and not on a topology");
  }
  // A later port's IP address has its index where a node above 255 has its number's high byte.
  const bool has_later_ports = first + ports > 1 || virtual_functions != 0;
  if (link() == LinkType::kRoce && has_later_ports &&
      std::max<size_t>(node + 1, by_node_.size()) > 256) {
    return absl::FailedPreconditionError(
        "on Ethernet, only a fabric of up to 255 nodes has addresses for several ports of a node");
  }
  return absl::OkStatus();
}

AdapterConfig Fabric::ConfigOf(uint32_t node, const AdapterOptions& options) const {
  return {.options = options,
          .link = link(),
          .node = node,
          .seed = options_.seed,
          .report = options_.report,
          .connections = parts_->connections};
}

Fabric::Cable& Fabric::AddCable(uint32_t port_id, AdapterConfig config, Bus& bus) {
  config.process = static_cast<uint16_t>(wick::internal::IndexOfPortId(port_id));
  const uint32_t sender =
      config.virtual_function ? wick::internal::PhysicalPortId(port_id) : port_id;
  Cable& cable = *cables_.emplace_back(std::make_unique<Cable>(*this, sender, config, bus));
  parts_->awake.push_back(&cable);
  cable.adapter.AdvanceTo(now_);
  if (config.virtual_function) {
    cable.physical = FindCable(sender);
  } else {
    Plug(cable);
  }
  return cable;
}

absl::StatusOr<std::vector<Adapter*>> Fabric::AddCard(uint32_t node, const AdapterOptions& options,
                                                      std::span<Bus* const> buses) {
  const uint32_t each_has = options.virtual_functions;
  const size_t ports = buses.size() / (size_t{1} + each_has);
  if (ports * (size_t{1} + each_has) != buses.size()) {
    return absl::InvalidArgumentError("each function of a card needs a bus, a virtual one too");
  }
  uint32_t first = 0;
  for (const Cable* each = FirstOf(node); each != nullptr; each = each->next_of_node) ++first;
  WICK_RETURN_IF_ERROR(CheckRoom(node, first, ports, each_has));

  std::vector<internal::PortIdentity> identities;
  for (uint32_t i = 0; i < ports; ++i) {
    identities.push_back(internal::PlannedIdentity(PortId(node, first + i)));
  }
  AdapterConfig config = ConfigOf(node, options);
  config.card = std::make_shared<internal::Card>(options.profile, link(), identities);
  std::vector<Adapter*> functions;
  const auto add = [&](uint32_t port_id) {
    functions.push_back(&AddCable(port_id, config, *buses[functions.size()]).adapter);
  };
  for (; config.port < ports; ++config.port) {
    const uint32_t port_id = PortId(node, first + config.port);
    identities.clear();
    for (uint32_t i = 0; i < each_has; ++i) {
      identities.push_back(internal::PlannedIdentity(VirtualPortId(port_id, i)));
    }
    if (each_has != 0) config.card->AddVirtualFunctions(config.port, identities);
    add(port_id);
  }
  config.options.profile = AsVirtualFunction(options.profile);
  config.options.virtual_functions = 0;
  for (uint32_t i = 0; i < ports * each_has; ++i) {
    config.port = i / each_has;
    config.virtual_function = i % each_has;
    add(VirtualPortId(PortId(node, config.port), i % each_has));
  }
  return functions;
}

Adapter& Fabric::AddVirtualFunction(uint32_t node, uint32_t function, AdapterOptions options,
                                    Bus& bus) {
  const uint32_t port_id = VirtualPortId(node, function);
  options.profile = AsVirtualFunction(options.profile);
  options.virtual_functions = 0;
  AdapterConfig config = ConfigOf(node, options);
  config.card = std::make_shared<internal::Card>(options.profile, link(),
                                                 std::array{internal::PlannedIdentity(port_id)});
  config.card->SetSystemImageGuid(wick::internal::NodeGuid(node));
  return AddCable(port_id, config, bus).adapter;
}

Fabric::Cable* Fabric::FindCable(uint32_t port_id) const {
  Cable* cable = FirstOf(NodeOfPortId(port_id));
  while (cable != nullptr && cable->id != port_id) cable = cable->next_of_node;
  return cable;
}

absl::Status Fabric::ChangeCable(uint32_t node, uint32_t port, const CableChange& change) {
  if (switches_) return switches_->ChangeCable({std::to_string(node), port}, change);
  WICK_RETURN_IF_ERROR(internal::CheckCableChange(change));
  Cable* const cable = node <= kMaxNodes && port - 1 < wick::internal::kMaxPortsOfNode
                           ? FindCable(PortId(node, port - 1))
                           : nullptr;
  if (cable == nullptr) {
    return absl::NotFoundError(absl::StrFormat("node %d has no cable in port %d", node, port));
  }
  cable->adapter.ChangeCable(change);
  return absl::OkStatus();
}

uint32_t Fabric::ConnectOwnTrunk(Trunk& trunk, const Adapter& adapter) {
  for (const auto& cable : cables_) {
    if (&cable->adapter == &adapter) cable->side = trunks_.size();
  }
  by_lid_.clear();
  trunks_.push_back(&trunk);
  return kFromTrunk - (trunks_.size() - 1);
}

void Fabric::Plug(Cable& cable) {
  const uint32_t node = NodeOfPortId(cable.id);
  if (node >= by_node_.size()) by_node_.resize(node + 1);
  Cable** last = &by_node_[node];
  while (*last != nullptr) last = &(*last)->next_of_node;
  *last = &cable;
  if (switches_) return switches_->Attach(cable.id, cable.adapter, cable.card->model());
  if (link() != LinkType::kInfiniBand) return;
  // A first port takes its node's number, or the next that is free. Other ports count down from the
  // top, where they take no later node's LID.
  const int step = cable.id == node ? 1 : -1;
  auto lid = static_cast<uint16_t>(cable.id == node ? node : kMaxNodes);
  for (int tries = 0; tries <= UINT16_MAX && !MoveToLid(cable, lid).ok(); ++tries) lid += step;
}

absl::Status Fabric::SetLid(uint32_t node, uint16_t lid) {
  Cable* const cable = FirstOf(node);
  if (cable == nullptr) return absl::NotFoundError(absl::StrFormat("no node %d exists", node));
  return MoveToLid(*cable, lid);
}

absl::Status Fabric::MoveToLid(Cable& cable, uint16_t lid) {
  if (switches_) return absl::FailedPreconditionError("a topology's LIDs are fixed");
  if (link() != LinkType::kInfiniBand || lid == 0 || lid >= kManagerLid) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%#x is not a LID that a port can have", lid));
  }
  // ConnectTrunk empties the table, so it may lack the old LID too.
  by_lid_.resize(std::max<size_t>(by_lid_.size(), std::max(lid, cable.lid) + 1));
  if (by_lid_[lid] != nullptr && by_lid_[lid] != &cable) {
    return absl::AlreadyExistsError(
        absl::StrFormat("node %d has LID %#x", NodeOfPortId(by_lid_[lid]->id), lid));
  }
  by_lid_[cable.lid] = nullptr;
  by_lid_[lid] = &cable;
  cable.lid = lid;
  if (options_.subnet_manager && cable.activate_at == kNever) {
    cable.adapter.ConfigurePort(lid, kManagerLid, fw::PortState::kActive);
  }
  return absl::OkStatus();
}

}  // namespace wick::emu
