#include "arguments.h"

#include <CLI/CLI.hpp>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "contract.h"
#include "fabric/shared_fabric.h"
#include "wick/emu/fabric.h"
#include "wick/fw/decode.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using Command = Invocation::Command;

// The options that must be checked, as they were typed.
struct Arguments {
  Invocation& out;
  std::string model = "cx6", manager = "builtin", seed = "1", bind = "mlx5", nodes = "1";
  std::optional<std::string> link{}, pose{}, pcap{}, address{}, topology{};
  std::vector<std::string> faults{}, command{};
  std::string pace = "captured";
  std::optional<std::string> check{}, trace{}, against{}, decoded_command{};
  bool no_adapter = false, clears = false;
  const CLI::App* chosen = nullptr;
};

CLI::IsMember OneOf(std::vector<std::string> names) {
  return CLI::IsMember(std::move(names), CLI::ignore_case);
}

CLI::App& AddCommand(CLI::App& parent, Command kind, const char* name, const char* help,
                     Arguments& arguments) {
  CLI::App& command = *parent.add_subcommand(name, help);
  command.callback([&, kind] {
    arguments.out.command = kind;
    arguments.chosen = &command;
  });
  return command;
}

CLI::App& AddWireOptions(CLI::App& command, Arguments& arguments) {
  CLI::App& group = *command.add_option_group("Emulator");
  group.add_option("--link", arguments.link, "InfiniBand or RoCEv2; the default is ib")
      ->transform(OneOf({"ib", "roce"}));
  group.add_option("--pcap", arguments.pcap, "Capture the wire to this file")->type_name("FILE");
  group
      .add_option("--fault", arguments.faults,
                  "Faults, as in drop=0.01,corrupt@5:opcode=ack,flap:at=1s")
      ->type_name("SPEC")
      ->allow_extra_args(false);
  group.add_option("--seed", arguments.seed, "Fixes every random choice")
      ->type_name("N")
      ->capture_default_str();
  return group;
}

void AddModelOption(CLI::App& group, Arguments& arguments) {
  group.add_option("--model", arguments.model, "The adapter: cx5, cx6, cx7 or a profile's file")
      ->capture_default_str();
}

CLI::App& AddAdapterOptions(CLI::App& command, Arguments& arguments) {
  CLI::Option* trace =
      command
          .add_option("--trace", arguments.trace, "Record commands, events and work in this file")
          ->type_name("FILE");
  command
      .add_flag("--trace-payload", arguments.out.common.trace_payload,
                "Record the bytes that are sent too")
      ->needs(trace);
  CLI::App& group = AddWireOptions(command, arguments);
  AddModelOption(group, arguments);
  group
      .add_option(
          "--check", arguments.check,
          "Watch for what silicon punishes in silence; without it, only failures are explained")
      ->transform(OneOf({"off", "warn", "fatal"}));
  return group;
}

void AddManagerOption(CLI::App& group, Arguments& arguments) {
  group.add_option("--sm", arguments.manager, "With external, InfiniBand ports wait in Init")
      ->transform(OneOf({"builtin", "external"}))
      ->capture_default_str();
}

void AddEmulatorOptions(CLI::App& command, Arguments& arguments) {
  CLI::App& group = AddAdapterOptions(command, arguments);
  group.add_option("--pose", arguments.pose, "Another PCI identity: vf, or a device id");
  AddManagerOption(group, arguments);
}

void AddDeviceOptions(CLI::App& command, Arguments& arguments) {
  command.add_option(
      "--device", arguments.out.common.device,
      "emu, vfio:0000:03:00.0 or devx:mlx5_0; the default is $WICK_DEVICE, else emu");
  command.add_option("--address", arguments.address, "The port's IP address on RoCE");
}

void AddJson(CLI::App& command, Arguments& arguments) {
  command.add_flag("--json", arguments.out.common.json, "Print one JSON object");
}

CLI::App& AddDeviceCommand(CLI::App& app, Command kind, const char* name, const char* help,
                           Arguments& arguments) {
  CLI::App& command = AddCommand(app, kind, name, help, arguments);
  AddDeviceOptions(command, arguments);
  AddJson(command, arguments);
  AddEmulatorOptions(command, arguments);
  return command;
}

CLI::Option* AddWaivers(CLI::App& command, Arguments& arguments) {
  return command
      .add_option("--waivers", arguments.out.compare.waivers, "Differences that are known")
      ->type_name("FILE");
}

void AddSelftest(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      AddDeviceCommand(app, Command::kSelftest, "selftest",
                       "Bring an adapter up in stages, then verify and time traffic", arguments);
  SelftestOptions& options = arguments.out.selftest;
  command.add_option("--payload", options.payload, "Also stream this file over RC and compare it")
      ->type_name("FILE");
  CLI::Option* listen =
      command
          .add_option("--listen", options.listen, "Wait for a peer at [HOST:]PORT, or at a path")
          ->type_name("PLACE");
  command.add_option("--connect", options.connect, "Join the peer at HOST:PORT, or at a path")
      ->type_name("PLACE")
      ->excludes(listen);
  CLI::Option* against = command
                             .add_option("--against", arguments.against,
                                         "Repeat it all on the model, and report what differs")
                             ->transform(OneOf({"emu"}))
                             ->excludes("--listen", "--connect");
  AddWaivers(command, arguments)->needs(against);
}

void AddInfo(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      AddDeviceCommand(app, Command::kInfo, "info",
                       "Show an adapter's identity, limits, port and health", arguments);
  command.add_option("--save-profile", arguments.out.info.save_profile, "Write a file for --model")
      ->type_name("FILE");
  command
      .add_option("--boot-timeout", arguments.out.info.boot_seconds,
                  "How long the firmware may take to start")
      ->type_name("SECONDS")
      ->capture_default_str();
}

void AddDecode(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddCommand(app, Command::kDecode, "decode",
                                 "Explain a trace, or a pasted dump or error line", arguments);
  DecodeOptions& options = arguments.out.decode;
  command.add_option("FILE", options.file, "The default is standard input");
  AddJson(command, arguments);
  command.add_flag("--all-fields", options.all_fields, "Show the fields that are zero too");
  CLI::App& filters = *command.add_option_group("Filters", "Of a trace's records");
  filters.add_option("--kind", options.kinds)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(OneOf({"start", "command", "event", "doorbell", "send", "receive", "completion",
                         "table", "payload"}));
  filters.add_option("--node", options.node);
  filters.add_option("--qp", options.qp, "Those about this queue");
  filters.add_option("--command", arguments.decoded_command, "Such as CREATE_QP");
  filters.add_flag("--errors", options.errors, "Refused commands and error completions");
}

void AddComparisons(CLI::App& app, Arguments& arguments) {
  const auto add = [&](Command kind, const char* name, const char* help, int traces) -> CLI::App& {
    CLI::App& command = AddCommand(app, kind, name, help, arguments);
    command.add_option("TRACE", arguments.out.compare.traces)->expected(traces)->required();
    command.add_flag("--all", arguments.out.compare.all, "Go on after the first difference");
    AddWaivers(command, arguments);
    AddJson(command, arguments);
    return command;
  };
  add(Command::kDiff, "diff", "Compare two traces", 2);
  CLI::App& replay =
      add(Command::kReplay, "replay", "Run a trace again on a device, and compare", 1);
  AddDeviceOptions(replay, arguments);
  AddModelOption(*replay.add_option_group("Emulator", "The default is as the trace has it"),
                 arguments);
}

void AddPokes(CLI::App& app, Arguments& arguments) {
  PokeOptions& options = arguments.out.poke;
  const auto add = [&](Command kind, const char* name, const char* help,
                       const char* example) -> CLI::App& {
    CLI::App& command = AddDeviceCommand(app, kind, name, help, arguments);
    command.add_option("NAME", options.name, example)->required(kind == Command::kReg);
    command.add_option("FIELD=VALUE", options.fields);
    command.add_option("--hex", options.hex, "Its bytes, to which the fields are added");
    command.add_option("--bytes", options.bytes, "The size of the reply")
        ->check(CLI::Range(8, 1 << 20));
    return command;
  };
  add(Command::kCmd, "cmd", "Send one command, and decode its reply",
      "Such as QUERY_HCA_CAP, or an opcode");
  add(Command::kReg, "reg", "Read or write one register", "Such as PAOS, or an id")
      .add_flag("--write", options.write, "Write it");
}

void AddFabricOption(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--fabric", arguments.out.fabric,
                  "Meet other commands on the fabric of this name")
      ->type_name("NAME");
}

void AddVm(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddCommand(app, Command::kVm, "vm",
                                 "Run a command in a guest with an emulated adapter", arguments);
  VmOptions& vm = arguments.out.vm;
  command.add_option("--bind", arguments.bind, "The guest's driver for the adapter")
      ->transform(OneOf({"mlx5", "vfio", "none"}))
      ->capture_default_str();
  command.add_option("--kernel", vm.kernel, "An unpacked kernel package")->type_name("DIR");
  AddFabricOption(command, arguments);
  command.add_option("--node", vm.node, "Decides the adapter's LID, GUID and addresses")
      ->check(CLI::Range(1U, emu::Fabric::kMaxNodes));
  command.add_option("--memory", vm.memory_mib, "The guest's memory")
      ->type_name("MIB")
      ->check(CLI::Range(256U, 1U << 20))
      ->capture_default_str();
  command.add_flag("--outside-nic", vm.outside_nic,
                   "Add an ordinary NIC on the adapter's Ethernet");
  command.add_flag("--no-adapter", arguments.no_adapter, "Boot the same guest without the adapter");
  command.add_flag("--kernel-log", vm.show_kernel_log,
                   "Show the kernel's log and the model's reports");
  command.footer("The command follows --, as in: wick vm -- ibv_devinfo -v");
  AddEmulatorOptions(command, arguments);
}

void AddRun(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddCommand(app, Command::kRun, "run",
                                 "Run a verbs program and its children with an mlx5_0", arguments);
  RunOptions& run = arguments.out.run;
  AddDeviceOptions(command, arguments);
  command.add_flag("--quiet", run.quiet, "Leave the closing line out");
  command.add_flag("--expect-traffic", run.expect_traffic, "Fail if no message moved");
  command.footer("The command follows --, as in: wick run -- ibv_devinfo -v");
  CLI::App& group = AddAdapterOptions(command, arguments);
  AddFabricOption(group, arguments);
  group.add_option("--node", arguments.nodes, "The node of mlx5_0, then those of mlx5_1 and so on")
      ->type_name("N[,N]")
      ->capture_default_str();
}

void AddPlay(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddCommand(app, Command::kPlay, "play",
                                 "Play a capture into an Ethernet port of a fabric", arguments);
  PlayOptions& play = arguments.out.play;
  command.add_option("FILE", play.file, "In pcap or pcapng")->required();
  command.add_option("--fabric", arguments.out.fabric, "The fabric, which must be up")
      ->type_name("NAME")
      ->required();
  command.add_option("--node", play.node, "The node that receives")
      ->check(CLI::Range(1U, internal::kSharedNodes))
      ->capture_default_str();
  command.add_option("--pace", arguments.pace, "The capture's own, or as fast as it is taken")
      ->transform(OneOf({"captured", "full"}))
      ->capture_default_str();
  command.add_flag("--pad", play.replay.pad, "Pad frames of under 60 bytes");
  AddJson(command, arguments);
  command.footer("To play into a program that opens emu, set WICK_DEVICE=emu:play=FILE");
}

void AddFabric(CLI::App& app, Arguments& arguments) {
  CLI::App& fabric = *app.add_subcommand("fabric", "Manage the fabrics that commands share");
  fabric.require_subcommand(1);
  const auto add = [&](Command kind, const char* name, const char* help) -> CLI::App& {
    CLI::App& command = AddCommand(fabric, kind, name, help, arguments);
    command.add_option("NAME", arguments.out.fabric, "The fabric")
        ->required(kind != Command::kFabricStatus);
    AddJson(command, arguments);
    return command;
  };
  CLI::App& up =
      AddWireOptions(add(Command::kFabricUp, "up", "Start one that stays until 'down'"), arguments);
  up.add_option("--topology", arguments.topology,
                "star:N, fat-tree:N, or a file of ibsim or ibnetdiscover")
      ->type_name("T");
  AddManagerOption(up, arguments);
  add(Command::kFabricStatus, "status",
      "Show the nodes, processes, QPs and counters of one, or of all")
      .add_option("--format", arguments.out.status_format,
                  "Or else its topology, as a file or for Graphviz")
      ->transform(OneOf({"summary", "topology", "dot"}))
      ->capture_default_str();
  CLI::App& link = add(Command::kFabricLink, "link", "Cut the cable in a port, or mend it");
  link.add_option("NODE", arguments.out.link.node, "A name from the topology, or a node's number")
      ->required();
  link.add_option("PORT", arguments.out.link.port, "The port's number")->required();
  link.add_option("STATE", arguments.out.link.state)->transform(OneOf({"up", "down"}))->required();
  CLI::App& fault = add(Command::kFabricFault, "fault", "Give faults to all that are on it");
  fault.add_flag("--clear", arguments.clears, "End all its faults")
      ->excludes(fault.add_option("SPEC", arguments.faults, "As for --fault"));
  add(Command::kFabricDown, "down", "End one, which fails the devices that are on it");
  AddManagerOption(AddWireOptions(*add(Command::kFabricServe, "serve", "").group(""), arguments),
                   arguments);
}

absl::Status CheckEmulator(const Arguments& arguments, EmulatorOptions& options) {
  WICK_ASSIGN_OR_RETURN(options.profile, emu::LoadProfile(arguments.model));
  options.model = arguments.model;
  options.model_was_given =
      arguments.out.command == Command::kReplay && arguments.chosen->count("--model") != 0;
  if (arguments.pose) WICK_RETURN_IF_ERROR(emu::Pose(*arguments.pose, options.profile));
  const auto port_type = options.profile.capabilities.find("general.port_type");
  const bool is_ethernet =
      arguments.link ? arguments.link == "roce"
                     : port_type != options.profile.capabilities.end() && port_type->second != 0;
  options.link = is_ethernet ? emu::LinkType::kRoce : emu::LinkType::kInfiniBand;
  options.strict = arguments.out.command != Command::kRun && arguments.out.command != Command::kVm;
  options.link_was_given = arguments.link.has_value();
  options.subnet_manager = arguments.manager == "builtin";
  if (arguments.out.command == Command::kFabricUp && options.link != emu::LinkType::kInfiniBand &&
      (arguments.topology || !options.subnet_manager)) {
    return absl::InvalidArgumentError("--topology and --sm external need --link ib");
  }
  if (arguments.topology) {
    WICK_ASSIGN_OR_RETURN(options.topology, emu::Topology::Load(*arguments.topology));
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
  for (const auto& [option, path] :
       {File("--pcap", arguments.pcap), File("--trace", arguments.trace),
        File("--save-profile", out.info.save_profile)}) {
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
  out.common.check = !arguments.check            ? Checking::kErrors
                     : arguments.check == "off"  ? Checking::kOff
                     : arguments.check == "warn" ? Checking::kWarn
                                                 : Checking::kFatal;
  out.lockstep = arguments.against.has_value();
  if (arguments.decoded_command &&
      !(out.decode.command = fw::FindOpcode(absl::AsciiStrToUpper(*arguments.decoded_command)))) {
    return absl::InvalidArgumentError("no command is called '" + *arguments.decoded_command + "'");
  }
  if (out.command == Command::kFabricFault && arguments.faults.empty() && !arguments.clears) {
    return absl::InvalidArgumentError("give a fault, as in drop=0.01, or --clear");
  }
  if (out.command == Command::kCmd && out.poke.name.empty() && !out.poke.hex) {
    return absl::InvalidArgumentError("give a command's name, such as QUERY_ADAPTER, or --hex");
  }
  return CheckOutputs(arguments);
}

absl::Status CheckDevice(const Arguments& arguments, CommonOptions& options) {
  WICK_ASSIGN_OR_RETURN(const DeviceName name, DeviceName::Parse(options.device));
  options.kind = name.kind;
  if (arguments.address && !(options.roce_address = ParseGid(*arguments.address))) {
    return absl::InvalidArgumentError("'" + *arguments.address +
                                      "' is not an IPv4 or IPv6 address");
  }
  const bool emulated = name.kind == DeviceName::Kind::kEmulated;
  if (emulated && !name.address.empty()) {
    return absl::InvalidArgumentError("the settings in " + options.device +
                                      " are for programs; give wick --device emu and its options");
  }
  for (const CLI::Option* option : arguments.chosen->get_option_group("Emulator")->get_options()) {
    if (!emulated && option->count() != 0) {
      return absl::InvalidArgumentError(option->get_name() + " applies only to --device emu, not " +
                                        options.device);
    }
  }
  if (emulated && (arguments.out.selftest.listen || arguments.out.selftest.connect)) {
    return absl::InvalidArgumentError(
        "--listen and --connect need a vfio: or devx: device; emu lives in one process");
  }
  return absl::OkStatus();
}

absl::Status CheckVm(const Arguments& arguments, VmOptions& vm) {
  const EmulatorOptions& emulator = arguments.out.common.emulator;
  if (arguments.out.fabric && (arguments.no_adapter || !emulator.subnet_manager)) {
    return absl::InvalidArgumentError("--fabric cannot go with --no-adapter or --sm external");
  }
  vm.command = arguments.command;
  vm.bind = arguments.bind == "mlx5"   ? VmOptions::Bind::kMlx5
            : arguments.bind == "vfio" ? VmOptions::Bind::kVfio
                                       : VmOptions::Bind::kNone;
  vm.has_adapter = !arguments.no_adapter;
  vm.link = emulator.link;
  vm.adapter.profile = emulator.profile;
  vm.subnet_manager = emulator.subnet_manager;
  vm.seed = emulator.seed;
  vm.faults = emulator.faults;
  vm.pcap = emulator.pcap;
  vm.check = arguments.out.common.check;
  arguments.out.common.device = "emu";
  return absl::OkStatus();
}

absl::Status CheckRun(const Arguments& arguments, RunOptions& run) {
  CommonOptions& common = arguments.out.common;
  // The shim has no use for the kernel's device, which is what a guest names by default.
  const bool was_given = arguments.chosen->count("--device") != 0;
  if (!was_given && common.device.starts_with("devx:")) common.device = "emu";
  WICK_RETURN_IF_ERROR(CheckDevice(arguments, common));
  if (common.kind == DeviceName::Kind::kDevx) {
    return absl::InvalidArgumentError(
        "wick run stands in for the kernel, so it takes emu or vfio:; programs can use " +
        common.device + " by themselves");
  }
  if (common.kind == DeviceName::Kind::kEmulated && common.roce_address) {
    return absl::InvalidArgumentError("--address applies only to vfio:; node N has 198.18.0.N");
  }
  run.command = arguments.command;
  run.fabric = arguments.out.fabric.value_or("");
  run.nodes.clear();
  for (const absl::string_view word : absl::StrSplit(arguments.nodes, ',')) {
    uint32_t node = 0;
    if (!absl::SimpleAtoi(word, &node) || node == 0 || node > internal::kSharedNodes) {
      return absl::InvalidArgumentError(
          absl::StrFormat("there is no node '%s'; the fabric's nodes go from 1 to %d", word,
                          internal::kSharedNodes));
    }
    if (std::ranges::count(run.nodes, node) != 0 || run.nodes.size() == shim::kMaxAdapters) {
      return absl::InvalidArgumentError(
          absl::StrFormat("--node takes up to %d different nodes", shim::kMaxAdapters));
    }
    run.nodes.push_back(node);
  }
  return absl::OkStatus();
}

absl::Status CheckAll(const Arguments& arguments) {
  Invocation& out = arguments.out;
  WICK_RETURN_IF_ERROR(CheckWorkbench(arguments));
  WICK_RETURN_IF_ERROR(CheckEmulator(arguments, out.common.emulator));
  if (out.fabric && out.command != Command::kFabricServe) {
    WICK_RETURN_IF_ERROR(CheckFabricName(*out.fabric));
  }
  if ((out.command == Command::kVm || out.command == Command::kRun) && arguments.command.empty()) {
    return absl::InvalidArgumentError("give a command after --, as in: wick " +
                                      arguments.chosen->get_name() + " -- ibv_devinfo");
  }
  if (out.status_format != "summary" && !out.fabric) {
    return absl::InvalidArgumentError("--format " + out.status_format + " needs a fabric's name");
  }
  WICK_ASSIGN_OR_RETURN(out.play.replay.pace, emu::ParsePace(arguments.pace));
  switch (out.command) {
    case Command::kVm: return CheckVm(arguments, out.vm);
    case Command::kRun: return CheckRun(arguments, out.run);
    case Command::kSelftest:
    case Command::kReplay:
    case Command::kCmd:
    case Command::kReg:
    case Command::kInfo: return CheckDevice(arguments, out.common);
    default: out.common.device = "emu"; return absl::OkStatus();
  }
}

}  // namespace

absl::Status ParseArguments(std::span<char*> words, Invocation& invocation) {
  Arguments arguments{invocation};
  invocation.common.device = DeviceName::Default();
  CLI::App app("Wick: a user-space driver for mlx5 adapters, and an emulator of them", "wick");
  app.set_version_flag("--version", "wick " WICK_VERSION);
  app.require_subcommand(0, 1);
  AddSelftest(app, arguments);
  AddInfo(app, arguments);
  AddRun(app, arguments);
  AddVm(app, arguments);
  AddPlay(app, arguments);
  AddFabric(app, arguments);
  AddDecode(app, arguments);
  AddComparisons(app, arguments);
  AddPokes(app, arguments);

  // The user's command is cut off here, so that the parser cannot alter its words.
  if (const std::string_view first = words.size() > 1 ? words[1] : "";
      first == "vm" || first == "run") {
    const auto dashes = std::ranges::find(words, std::string_view("--"));
    if (dashes != words.end()) arguments.command.assign(dashes + 1, words.end());
    words = {words.begin(), dashes};
  }
  try {
    app.parse(static_cast<int>(words.size()), words.data());
    if (arguments.chosen == nullptr)
      throw CLI::RequiredError("A command (such as selftest, info, run or vm)");
  } catch (const CLI::Success& help) {
    app.exit(help);
    invocation = {};
    return absl::OkStatus();
  } catch (const CLI::ParseError& error) {
    invocation.common.json = std::ranges::find(words, std::string_view("--json")) != words.end();
    return absl::InvalidArgumentError(std::string(error.what()) + "; see 'wick --help'");
  }
  return CheckAll(arguments);
}

}  // namespace wick::tool
