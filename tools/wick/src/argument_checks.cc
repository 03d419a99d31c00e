#include "argument_checks.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "wick/extension_process.h"
#include "wick/fw/decode.h"
#include "wick/internal/devices/emulator_settings.h"
#include "wick/internal/network/manager.h"
#include "wick/internal/network/rails.h"
#include "wick/internal/shared_fabric/launcher.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using Command = Invocation::Command;

// A script can then import the Python package that was installed with this command.
absl::StatusOr<std::shared_ptr<emu::Extension>> StartProgram(const std::string& program) {
  const fs::path packages =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/python3/dist-packages";
  const char* const others = std::getenv("PYTHONPATH");
  const std::string path =
      packages.string() + (others != nullptr && *others != '\0' ? std::string(":") + others : "");
  if (access(program.c_str(), X_OK) != 0)
    return absl::ErrnoToStatus(errno, "cannot run the extension " + program);
  // The shell keeps env from taking a name with '=' in it for one more variable.
  return StartExtension({"/usr/bin/env", "PYTHONPATH=" + path, "/bin/sh", "-c", "exec \"$0\"",
                         fs::absolute(program)});
}

absl::Status CheckEmulator(const Arguments& arguments, EmulatorOptions& options) {
  // First, since a fault may name one of its commands.
  if (arguments.extension) {
    WICK_ASSIGN_OR_RETURN(options.extension, StartProgram(*arguments.extension));
  }
  WICK_ASSIGN_OR_RETURN(options.profile, emu::LoadProfile(arguments.model));
  options.model = arguments.model;
  options.model_was_given = arguments.has_model;
  if (arguments.pose) WICK_RETURN_IF_ERROR(emu::Pose(*arguments.pose, options.profile));
  options.link = arguments.link ? LinkNamed(*arguments.link) : emu::OwnLink(options.profile);
  options.strict = arguments.out.command != Command::kRun &&
                   arguments.out.command != Command::kVm &&
                   arguments.out.command != Command::kServe;
  options.link_was_given = arguments.link.has_value();
  WICK_RETURN_IF_ERROR(CheckCards(arguments, options));
  options.subnet_manager = arguments.manager == "builtin";
  if (arguments.out.command == Command::kFabricUp && options.link != emu::LinkType::kInfiniBand &&
      !options.subnet_manager) {
    return absl::InvalidArgumentError("--sm external needs --link ib");
  }
  if (options.ethernet != emu::EthernetNetwork() && options.link != emu::LinkType::kRoce) {
    return absl::InvalidArgumentError("--switch-mtu and --router need --link roce");
  }
  if (arguments.topology) {
    WICK_ASSIGN_OR_RETURN(options.topology, emu::Topology::Load(*arguments.topology));
    WICK_RETURN_IF_ERROR(emu::CheckSwitches(*options.topology, options.link, {}));
  }
  if (arguments.out.command == Command::kFabricCheck && !arguments.out.fabric &&
      !options.topology) {
    return absl::InvalidArgumentError("give a fabric's name, or --topology");
  }
  if (options.lmc != 0 && (options.link != emu::LinkType::kInfiniBand || !options.subnet_manager)) {
    return absl::InvalidArgumentError(
        "--lmc needs --link ib and the built-in manager; OpenSM has its own -l");
  }
  // Without a topology, the rails need the most LIDs. The service is given one that has passed.
  if (options.lmc != 0 && arguments.out.command != Command::kFabricServe) {
    WICK_RETURN_IF_ERROR(emu::internal::CheckLmc(
        options.topology ? *options.topology : emu::internal::Rails(options.ports_of_node),
        options.lmc));
  }
  if (!absl::SimpleAtoi(arguments.seed, &options.seed)) {
    return absl::InvalidArgumentError("--seed takes a whole number from 0 up, not '" +
                                      arguments.seed + "'");
  }
  options.fault_spec = absl::StrJoin(arguments.faults, ",");
  if (!arguments.faults.empty()) {
    WICK_ASSIGN_OR_RETURN(options.faults, emu::ParseFaults(options.fault_spec));
  }
  options.pcap = arguments.pcap.value_or("");
  return absl::OkStatus();
}

absl::Status CheckOutputs(const Arguments& arguments) {
  using File = std::pair<std::string, std::optional<std::string>>;
  const Invocation& out = arguments.out;
  std::vector<File> others = {{"the payload", out.selftest.payload},
                              {"the waivers", out.compare.waivers}};
  if (!emu::FindProfile(arguments.model).ok()) others.emplace_back("the model", arguments.model);
  others.emplace_back("the extension", arguments.extension);
  others.emplace_back("the topology", arguments.topology);
  for (const auto& [option, path] :
       {File("--pcap", arguments.pcap), File("--trace", arguments.trace),
        File("--save-profile", out.info.save_profile), File("--report", out.sim.report)}) {
    if (!path) continue;
    if (path->empty()) return absl::InvalidArgumentError(option + " needs a file");
    for (const auto& [what, other] : others) {
      if (std::error_code ignored;
          other && (*other == *path || std::filesystem::equivalent(*path, *other, ignored))) {
        return absl::InvalidArgumentError(
            absl::StrFormat("%s names %s, which it would overwrite", option, what));
      }
    }
    others.emplace_back("the file of " + option, path);
  }
  return absl::OkStatus();
}

absl::Status CheckWorkbench(const Arguments& arguments) {
  Invocation& out = arguments.out;
  out.common.trace = arguments.trace.value_or("");
  const Checking usual = out.common.without_kindnesses ? Checking::kWarn : Checking::kErrors;
  out.common.check = !arguments.check            ? usual
                     : arguments.check == "off"  ? Checking::kOff
                     : arguments.check == "warn" ? Checking::kWarn
                                                 : Checking::kFatal;
  out.lockstep = arguments.against.has_value();
  if (const std::optional<std::string>& name = arguments.decoded_command) {
    uint32_t opcode = 0;
    const bool is_opcode =
        name->starts_with("0x") && absl::SimpleHexAtoi(*name, &opcode) && opcode <= UINT16_MAX;
    out.decode.command = is_opcode ? opcode : fw::FindOpcode(absl::AsciiStrToUpper(*name));
    if (!out.decode.command) {
      return absl::InvalidArgumentError("no command is called '" + *name +
                                        "'; give one of your own by its opcode, such as 0xb80");
    }
  }
  if (out.command == Command::kFabricFault && arguments.faults.empty() && !arguments.clears) {
    return absl::InvalidArgumentError("give a fault, as in drop=0.01, or --clear");
  }
  if (out.command == Command::kCmd && out.poke.name.empty() && !out.poke.hex && !out.poke.file) {
    return absl::InvalidArgumentError(
        "give a command's name, such as QUERY_ADAPTER, or --hex or --file");
  }
  return CheckOutputs(arguments);
}

absl::Status CheckSeat(const Arguments& arguments, const std::string& text,
                       CommonOptions& options) {
  using enum Invocation::Command;
  WICK_ASSIGN_OR_RETURN(const auto settings, internal::EmulatorSettings::Parse(text));
  if (!settings.seat || settings.model) {
    return absl::InvalidArgumentError("the settings in " + options.device +
                                      " are for programs; give wick --device emu and its options");
  }
  const Invocation& out = arguments.out;
  if (out.command == kRun) {
    return absl::InvalidArgumentError("wick run takes --fabric and --node, not " + options.device);
  }
  if (out.command == kReplay || out.lockstep) {
    return absl::InvalidArgumentError("a comparison needs an adapter to itself, not " +
                                      options.device);
  }
  if (options.emulator.ethernet != emu::EthernetNetwork()) {
    return absl::InvalidArgumentError("give --switch-mtu and --router to 'wick fabric up'");
  }
  const CardOptions& cards = options.emulator.cards;
  if (!cards.virtual_function && !cards.is_plain()) {
    return absl::InvalidArgumentError(
        options.device + " is one function, so of a card's options it takes only --vf");
  }
  options.seat = settings.seat;
  options.seat->virtual_function = cards.virtual_function;
  options.emulator.strict = false;
  if (settings.is_ethernet) {
    options.emulator.link = emu::LinkType::kRoce;
    options.emulator.link_was_given = true;
  }
  return absl::OkStatus();
}

absl::Status CheckDevice(const Arguments& arguments, CommonOptions& options) {
  WICK_ASSIGN_OR_RETURN(const DeviceName name, DeviceName::Parse(options.device));
  options.kind = name.kind;
  for (const auto& [text, address] : {std::tie(arguments.address, options.roce_address),
                                      std::tie(arguments.gateway, options.gateway)}) {
    if (text && !(address = ParseGid(*text))) {
      return absl::InvalidArgumentError("'" + *text + "' is not an IPv4 or IPv6 address");
    }
  }
  const bool emulated = name.kind == DeviceName::Kind::kEmulated;
  if (emulated && !name.address.empty()) {
    WICK_RETURN_IF_ERROR(CheckSeat(arguments, name.address, options));
  }
  if (!emulated && !arguments.emulator_option.empty()) {
    return absl::InvalidArgumentError(arguments.emulator_option +
                                      " applies only to --device emu, not " + options.device);
  }
  if (options.is_in_process() &&
      (arguments.out.selftest.listen || arguments.out.selftest.connect)) {
    return absl::InvalidArgumentError(
        "--listen and --connect need a vfio-user:, vfio: or devx: device, or "
        "emu:fabric=NAME,node=N; emu "
        "lives in one process");
  }
  return absl::OkStatus();
}

void DescribeHosted(CommonOptions& common, HostedAdapter& hosted) {
  const EmulatorOptions& emulator = common.emulator;
  hosted.link = emulator.link;
  hosted.adapter.profile = emulator.profile;
  hosted.adapter.extension = emulator.extension;
  hosted.adapter.check = common.check >= Checking::kWarn;
  hosted.subnet_manager = emulator.subnet_manager;
  hosted.seed = emulator.seed;
  hosted.faults = emulator.faults;
  hosted.pcap = emulator.pcap;
  hosted.check = common.check;
  common.device = "emu";
}

absl::Status CheckServe(Invocation& out) {
  if (out.serve.socket.empty()) return absl::InvalidArgumentError("--vfio-user needs a path");
  if (out.fabric && !out.common.emulator.subnet_manager) {
    return absl::InvalidArgumentError("--fabric cannot go with --sm external");
  }
  DescribeHosted(out.common, out.serve.adapter);
  return absl::OkStatus();
}

absl::Status CheckVm(const Arguments& arguments, VmOptions& vm) {
  const EmulatorOptions& emulator = arguments.out.common.emulator;
  if (arguments.out.fabric && (arguments.no_adapter || !emulator.subnet_manager)) {
    return absl::InvalidArgumentError("--fabric cannot go with --no-adapter or --sm external");
  }
  if (arguments.out.common.mtu && arguments.bind != "mlx5") {
    return absl::InvalidArgumentError("--mtu sets a network device, and so needs --bind mlx5");
  }
  vm.cards = emulator.cards;
  if (arguments.bind == "vfio" && !vm.cards.virtual_function && emulator.ports_of_node > 1) {
    return absl::InvalidArgumentError(
        "--bind vfio takes one function, and so one card of one port");
  }
  if (vm.cards.bond && arguments.bind != "mlx5") {
    return absl::InvalidArgumentError(
        "--bond is set up by Linux's drivers, and so needs --bind mlx5");
  }
  vm.mtu = arguments.out.common.mtu;
  vm.command = arguments.command;
  vm.bind = arguments.bind == "mlx5"   ? VmOptions::Bind::kMlx5
            : arguments.bind == "vfio" ? VmOptions::Bind::kVfio
                                       : VmOptions::Bind::kNone;
  vm.has_adapter = !arguments.no_adapter;
  vm.without_kindnesses = arguments.out.common.without_kindnesses;
  DescribeHosted(arguments.out.common, vm);
  return absl::OkStatus();
}

absl::Status CheckRun(const Arguments& arguments, RunOptions& run) {
  CommonOptions& common = arguments.out.common;
  // The shim has no use for the kernel's device, which is what a guest names by default.
  if (!arguments.has_device && common.device.starts_with("devx:")) common.device = "emu";
  WICK_RETURN_IF_ERROR(CheckDevice(arguments, common));
  if (common.kind == DeviceName::Kind::kDevx) {
    return absl::InvalidArgumentError(
        "wick run stands in for the kernel, so it takes emu, vfio: or vfio-user:; programs can "
        "use " +
        common.device + " by themselves");
  }
  if (common.kind == DeviceName::Kind::kRegistered) {
    return absl::InvalidArgumentError("wick run opens its device in other processes, where " +
                                      common.device + " is not registered");
  }
  if (common.kind == DeviceName::Kind::kEmulated && common.roce_address) {
    return absl::InvalidArgumentError(
        "--address applies only to vfio: and vfio-user:; node N has 198.18.0.N");
  }
  run.command = arguments.command;
  run.fabric = arguments.out.fabric.value_or("");
  if (!arguments.nodes) return absl::OkStatus();
  run.nodes.clear();
  const auto most = run.fabric.empty() ? std::optional(internal::kSharedNodes) : std::nullopt;
  for (const absl::string_view word : absl::StrSplit(*arguments.nodes, ',')) {
    WICK_ASSIGN_OR_RETURN(const uint32_t node, emu::internal::ParseNode(std::string(word), most));
    constexpr size_t kMostNodes = 16;
    if (std::ranges::count(run.nodes, node) != 0 || run.nodes.size() == kMostNodes) {
      return absl::InvalidArgumentError(
          absl::StrFormat("--node takes up to %d different nodes", kMostNodes));
    }
    run.nodes.push_back(node);
  }
  return absl::OkStatus();
}

absl::Status CheckSimulation(const Arguments& arguments, SimOptions& sim) {
  arguments.out.common.device = "emu";
  sim.topology_name = *arguments.topology;
  sim.switches.adaptive_routing = arguments.routing == "adaptive";
  sim.switches.congestion_control = arguments.congestion == "on";
  sim.switches.pfc = arguments.pfc == "on";
  for (const std::string& text : arguments.cuts) {
    WICK_ASSIGN_OR_RETURN(sim.cuts.emplace_back(), ParseCut(text));
  }
  return CheckSim(arguments.out.common.emulator, sim);
}

}  // namespace

absl::Status CheckAll(const Arguments& arguments) {
  Invocation& out = arguments.out;
  WICK_RETURN_IF_ERROR(CheckWorkbench(arguments));
  WICK_RETURN_IF_ERROR(CheckEmulator(arguments, out.common.emulator));
  if (out.fabric && out.command != Command::kFabricServe) {
    WICK_RETURN_IF_ERROR(emu::internal::CheckFabricName(*out.fabric));
  }
  if ((out.command == Command::kVm || out.command == Command::kRun) && arguments.command.empty()) {
    return absl::InvalidArgumentError("give a command after --, as in: wick " +
                                      arguments.command_name + " -- ibv_devinfo");
  }
  if (out.status_format != "summary" && out.status_format != "prometheus" && !out.fabric) {
    return absl::InvalidArgumentError("--format " + out.status_format + " needs a fabric's name");
  }
  if (out.command == Command::kFabricLink) WICK_RETURN_IF_ERROR(CheckCable(arguments));
  WICK_ASSIGN_OR_RETURN(out.play.replay.pace, emu::ParsePace(arguments.pace));
  switch (out.command) {
    case Command::kVm: return CheckVm(arguments, out.vm);
    case Command::kServe: return CheckServe(out);
    case Command::kSim: return CheckSimulation(arguments, out.sim);
    case Command::kRun: return CheckRun(arguments, out.run);
    case Command::kSelftest:
    case Command::kReplay:
    case Command::kCmd:
    case Command::kReg:
    case Command::kInfo: return CheckDevice(arguments, out.common);
    default: out.common.device = "emu"; return absl::OkStatus();
  }
}

}  // namespace wick::tool
