// Checks the options of cards, ports, bonds, virtual functions and cables.
#include "absl/strings/str_format.h"
#include "argument_checks.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using enum Invocation::Command;

absl::Status CheckBond(const Arguments& arguments, EmulatorOptions& options) {
  if (arguments.bond.empty()) return absl::OkStatus();
  if (arguments.bond != "active-backup" && arguments.bond != "hashed") {
    return absl::InvalidArgumentError("--bond is active-backup or hashed, not '" + arguments.bond +
                                      "'");
  }
  if (options.link_was_given && options.link != emu::LinkType::kRoce) {
    return absl::InvalidArgumentError("--bond needs --link roce");
  }
  if (arguments.ports == 1U || options.cards.virtual_functions != 0) {
    return absl::InvalidArgumentError("--bond cannot go with --ports 1, --vfs or --vf");
  }
  options.cards.bond = arguments.bond == "hashed" ? BondMode::kHashed : BondMode::kActiveBackup;
  options.cards.has_ports = true;
  options.profile.ports = 2;
  options.link = emu::LinkType::kRoce;
  options.link_was_given = true;
  return absl::OkStatus();
}

absl::Status CheckVirtualFunctions(const Arguments& arguments, CardOptions& cards) {
  const std::optional<uint32_t>& own = cards.virtual_function;
  cards.virtual_functions = arguments.vfs.value_or(own ? *own + 1 : 0);
  if (own >= cards.virtual_functions) {
    return absl::InvalidArgumentError(
        absl::StrFormat("--vfs %d has no --vf %d; they count from 0, as Linux's virtfnN do",
                        cards.virtual_functions, *own));
  }
  if (cards.virtual_functions != 0 && cards.count != 1) {
    return absl::InvalidArgumentError("--vfs and --vf take a node of one card");
  }
  if (cards.virtual_functions != 0 && !own && arguments.out.command == kVm) {
    return absl::InvalidArgumentError(
        "a guest cannot enable virtual functions; hand it one with --vf K");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckCards(const Arguments& arguments, EmulatorOptions& options) {
  CardOptions& cards = options.cards;
  if (arguments.ports) options.profile.ports = *arguments.ports;
  cards.has_ports = arguments.ports.has_value();
  WICK_RETURN_IF_ERROR(CheckVirtualFunctions(arguments, cards));
  WICK_RETURN_IF_ERROR(CheckBond(arguments, options));
  options.ports_of_node = cards.count * options.profile.ports;
  if (options.profile.virtual_function &&
      (options.ports_of_node > 1 || cards.virtual_functions != 0)) {
    return absl::InvalidArgumentError(
        options.model + " is a virtual function, so it has one port and no functions of its own");
  }
  if (!cards.numa_nodes.empty() && cards.numa_nodes.size() != cards.count) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "--numa needs a node for each card: %d, not %d", cards.count, cards.numa_nodes.size()));
  }
  if (!cards.is_plain() && arguments.topology) {
    return absl::InvalidArgumentError("a topology says for itself how many ports each node has");
  }
  if (!cards.is_plain() && (arguments.against || arguments.out.selftest.report)) {
    return absl::InvalidArgumentError(
        "--against and --report take one function; drop --ports, --bond, --vfs and --vf");
  }
  return absl::OkStatus();
}

absl::Status CheckCable(const Arguments& arguments) {
  emu::CableChange& change = arguments.out.link.change;
  if (const std::optional<std::string>& state = arguments.link_state) {
    if (state != "unplug") change.is_cut = state == "down";
    if (state != "down") change.is_unplugged = state == "unplug";
  }
  if (const std::optional<std::string>& fec = arguments.fec) {
    change.fec = fec == "off"  ? emu::Fec::kOff
                 : fec == "rs" ? emu::Fec::kReedSolomon
                               : emu::Fec::kFireCode;
  }
  if (!arguments.link_state && !change.bit_error_rate && !change.fec && !change.width &&
      !change.degrees) {
    return absl::InvalidArgumentError(
        "give a state (up, down or unplug), or --ber, --fec, --width or --temperature");
  }
  return emu::internal::CheckCableChange(change);
}

}  // namespace wick::tool
