#include "arguments.h"

#include <CLI/CLI.hpp>

#include "absl/strings/str_join.h"
#include "argument_checks.h"
#include "wick/emu/fabric.h"
#include "wick/node_address.h"

namespace wick::tool {
namespace {

using Command = Invocation::Command;

constexpr uint32_t kSmallestMtu = 256, kLargestMtu = 9978;

CLI::IsMember OneOf(std::vector<std::string> names) {
  return CLI::IsMember(std::move(names), CLI::ignore_case);
}

CLI::App& AddCommand(CLI::App& parent, Command kind, const char* name, const char* help,
                     Arguments& arguments) {
  CLI::App& command = *parent.add_subcommand(name, help);
  command.callback([&, kind] {
    arguments.out.command = kind;
    arguments.command_name = command.get_name();
    const auto has = [&](const char* option) {
      return command.get_option_no_throw(option) != nullptr && command.count(option) != 0;
    };
    arguments.has_device = has("--device");
    arguments.has_model = has("--model");
    for (const CLI::App* group : command.get_subcommands(
             [](const CLI::App* each) { return each->get_group() == "Emulator"; })) {
      for (const CLI::Option* option : group->get_options()) {
        if (option->count() != 0 && arguments.emulator_option.empty())
          arguments.emulator_option = option->get_name();
      }
    }
  });
  return command;
}

void AddLinkOption(CLI::App& group, const char* help, Arguments& arguments) {
  group.add_option("--link", arguments.link, help)->transform(OneOf({"ib", "roce"}));
}

CLI::App& AddWireOptions(CLI::App& command, Arguments& arguments) {
  CLI::App& group = *command.add_option_group("Emulator");
  AddLinkOption(group, "InfiniBand or RoCEv2; the default is ib", arguments);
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
  group
      .add_option(
          "--model", arguments.model,
          "The adapter: " + absl::StrJoin(emu::ProfileNames(), ", ") + ", or a profile's file")
      ->capture_default_str();
}

void AddExtensionOption(CLI::App& group, Arguments& arguments) {
  group
      .add_option("--extension", arguments.extension, "A program that adds commands and registers")
      ->type_name("PROGRAM");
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

void AddNetworkOptions(CLI::App& group, Arguments& arguments) {
  emu::EthernetNetwork& network = arguments.out.common.emulator.ethernet;
  group.add_option("--switch-mtu", network.switch_mtu, "The Ethernet switch drops longer frames")
      ->type_name("BYTES")
      ->check(CLI::Range(kSmallestMtu, kLargestMtu));
  group.add_flag("--router", network.has_router,
                 "Put an IPv4 router, 198.18.255.1, between all nodes");
}

void AddPortsOption(CLI::App& group, Arguments& arguments) {
  group.add_option("--ports", arguments.ports, "Each card's ports, which have a function each")
      ->type_name("N")
      ->check(CLI::Range(1, 2));
}

void AddCardsOption(CLI::App& group, Arguments& arguments) {
  group.add_option("--cards", arguments.out.common.emulator.cards.count, "The node's cards")
      ->type_name("N")
      ->check(CLI::Range(1U, internal::kMaxPortsOfNode / 2));
}

void AddFunctionOptions(CLI::App& group, Arguments& arguments) {
  AddPortsOption(group, arguments);
  group.add_flag("--bond{active-backup}", arguments.bond,
                 "Bond two Ethernet ports: active-backup, or with --bond=hashed both at once");
  group.add_option("--vfs", arguments.vfs, "Enable this many virtual functions on each port")
      ->type_name("N")
      ->check(CLI::Range(0U, internal::kMaxVirtualFunctions));
  group
      .add_option("--vf", arguments.out.common.emulator.cards.virtual_function,
                  "Use only this virtual function, counting from 0")
      ->type_name("K")
      ->check(CLI::Range(0U, internal::kMaxVirtualFunctions - 1));
}

void AddMtuOption(CLI::App& command, Arguments& arguments) {
  command.add_option("--mtu", arguments.out.common.mtu, "The port's MTU, such as 1500")
      ->type_name("BYTES")
      ->check(CLI::Range(kSmallestMtu, kLargestMtu));
}

CLI::App& AddEmulatorOptions(CLI::App& command, Arguments& arguments) {
  CLI::App& group = AddAdapterOptions(command, arguments);
  group.add_option("--pose", arguments.pose, "Another PCI identity: vf, or a device id");
  AddExtensionOption(group, arguments);
  AddManagerOption(group, arguments);
  return group;
}

void AddDeviceOptions(CLI::App& command, Arguments& arguments) {
  command.add_option("--device", arguments.out.common.device,
                     "emu, emu:fabric=NAME,node=N, vfio:0000:03:00.0, devx:mlx5_0 or "
                     "vfio-user:SOCKET; the default is "
                     "$WICK_DEVICE, else emu");
  command.add_option("--address", arguments.address, "The port's IP address on RoCE");
}

void AddJson(CLI::App& command, Arguments& arguments) {
  command.add_flag("--json", arguments.out.common.json, "Print one JSON object");
}

CLI::App& AddDeviceCommand(CLI::App& app, Command kind, const char* name, const char* help,
                           Arguments& arguments) {
  CLI::App& command = AddCommand(app, kind, name, help, arguments);
  AddDeviceOptions(command, arguments);
  AddMtuOption(command, arguments);
  command
      .add_option("--gateway", arguments.gateway, "The router to other RoCE ports, except on DevX")
      ->type_name("IP");
  command.add_option("--pkey", arguments.out.common.pkey,
                     "The InfiniBand partition, such as 0x8001");
  AddJson(command, arguments);
  CLI::App& emulator = AddEmulatorOptions(command, arguments);
  if (kind == Command::kSelftest) AddNetworkOptions(emulator, arguments);
  if (kind == Command::kSelftest || kind == Command::kInfo) AddFunctionOptions(emulator, arguments);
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
  command
      .add_option("--report", options.report,
                  "Run every stage that can run, and leave all that a bug report needs here")
      ->type_name("FOLDER")
      ->excludes(against, "--trace");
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
  CLI::App& command =
      AddCommand(app, Command::kDecode, "decode",
                 "Explain a trace, a capture, or a pasted dump or error line", arguments);
  DecodeOptions& options = arguments.out.decode;
  command.add_option("FILE", options.file, "The default is standard input");
  AddJson(command, arguments);
  command.add_flag("--all-fields", options.all_fields, "Show the fields that are zero too");
  command.add_option("--format", options.format, "Or else a trace's timeline, as Trace Event JSON")
      ->transform(OneOf({"text", "perfetto"}))
      ->capture_default_str();
  CLI::App& filters = *command.add_option_group("Filters", "Of a trace's records");
  filters.add_option("--kind", options.kinds)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(OneOf({"start", "command", "event", "doorbell", "send", "receive", "completion",
                         "table", "payload"}));
  filters.add_option("--node", options.node);
  filters.add_option("--qp", options.qp, "Those about this queue");
  filters.add_option("--command", arguments.decoded_command, "Such as CREATE_QP, or 0x500");
  filters.add_flag("--errors", options.errors, "Refused commands and error completions");
}

void AddCoverage(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      AddCommand(app, Command::kCoverage, "coverage",
                 "Show what some traces exercised, and what they did not", arguments);
  CoverageOptions& options = arguments.out.coverage;
  command.add_option("TRACE", options.traces, "Traces, or folders of them")->required();
  command.add_option("--html", options.html, "Also write one page that needs no other file")
      ->type_name("FILE");
  AddJson(command, arguments);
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
  CLI::App& emulator = *replay.add_option_group("Emulator", "The default is as the trace has it");
  AddModelOption(emulator, arguments);
  AddExtensionOption(emulator, arguments);
  AddLinkOption(emulator, "Fail unless the trace was made on this link", arguments);
}

void AddPokes(CLI::App& app, Arguments& arguments) {
  PokeOptions& options = arguments.out.poke;
  const auto add = [&](Command kind, const char* name, const char* help,
                       const char* example) -> CLI::App& {
    CLI::App& command = AddDeviceCommand(app, kind, name, help, arguments);
    command.add_option("NAME", options.name, example)->required(kind == Command::kReg);
    command.add_option("FIELDS", options.fields, "Each as FIELD=VALUE");
    command.add_option("--hex", options.hex, "Its bytes, to which the fields are added");
    command.add_option("--bytes", options.bytes, "The size of the reply")
        ->check(CLI::Range(8, 1 << 20));
    return command;
  };
  add(Command::kCmd, "cmd", "Send one command, and decode its reply",
      "Such as QUERY_HCA_CAP, or an opcode")
      .add_option("--file", options.file,
                  "Run each line of this file on one boot; - is standard input")
      ->type_name("FILE")
      ->excludes("NAME", "--hex", "--bytes");
  add(Command::kReg, "reg", "Read or write one register", "Such as PAOS, or an id")
      .add_flag("--write", options.write, "Write it");
}

void AddFabricOption(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--fabric", arguments.out.fabric,
                  "Meet other commands on the fabric of this name")
      ->type_name("NAME");
}

const std::string kFirstHostHelp = ". Where node 1 is no host, the default is the first that is";

void AddNodeOption(CLI::App& command, HostedAdapter& adapter) {
  command
      .add_option("--node", adapter.node,
                  "Decides the adapter's LID, GUID and addresses" + kFirstHostHelp)
      ->default_str("1")
      ->check(CLI::Range(1U, emu::Fabric::kMaxNodes));
}

void AddStrict(CLI::App& command, Arguments& arguments) {
  command.add_flag("--strict", arguments.out.common.without_kindnesses,
                   "Show none of the kindnesses that silicon would not; --check defaults to warn");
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
  AddNodeOption(command, vm);
  command.add_option("--memory", vm.memory_mib, "The guest's memory")
      ->type_name("MIB")
      ->check(CLI::Range(256U, 1U << 20))
      ->capture_default_str();
  command.add_flag("--outside-nic", vm.outside_nic,
                   "Add an ordinary NIC on the adapter's Ethernet");
  command.add_flag("--no-adapter", arguments.no_adapter, "Boot the same guest without the adapter");
  command.add_flag("--kernel-log", vm.show_kernel_log,
                   "Show the kernel's log and the model's reports");
  AddMtuOption(command, arguments);
  AddStrict(command, arguments);
  command.footer("The command follows --, as in: wick vm -- ibv_devinfo -v");
  CLI::App& emulator = AddEmulatorOptions(command, arguments);
  AddFunctionOptions(emulator, arguments);
  AddCardsOption(emulator, arguments);
}

void AddServe(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddCommand(app, Command::kServe, "serve",
                                 "Offer an emulated adapter to any VMM or driver", arguments);
  command.add_option("--vfio-user", arguments.out.serve.socket, "The Unix socket to listen on")
      ->type_name("SOCKET")
      ->required();
  AddFabricOption(command, arguments);
  AddNodeOption(command, arguments.out.serve.adapter);
  command.footer("It serves one client after another, until SIGINT or SIGTERM");
  AddEmulatorOptions(command, arguments);
}

void AddRun(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddCommand(app, Command::kRun, "run",
                                 "Run a verbs program and its children with an mlx5_0", arguments);
  RunOptions& run = arguments.out.run;
  AddDeviceOptions(command, arguments);
  AddMtuOption(command, arguments);
  command.add_flag("--quiet", run.quiet, "Leave the closing line out");
  command.add_flag("--verbose", arguments.out.common.verbose,
                   "Print each call that is refused, with the reason");
  command.add_flag("--isolate", run.isolate,
                   "Show the device's files as real ones, for programs that bypass libc");
  command.add_flag("--expect-traffic", run.expect_traffic, "Fail if no message moved");
  AddStrict(command, arguments);
  command.footer("The command follows --, as in: wick run -- ibv_devinfo -v");
  CLI::App& group = AddAdapterOptions(command, arguments);
  AddFabricOption(group, arguments);
  group
      .add_option("--node", arguments.nodes,
                  "The node of mlx5_0, then those of mlx5_1 and so on" + kFirstHostHelp)
      ->default_str("1")
      ->type_name("N[,N]");
  AddFunctionOptions(group, arguments);
  AddCardsOption(group, arguments);
  group
      .add_option("--numa", arguments.out.common.emulator.cards.numa_nodes,
                  "Each card's NUMA node; the default spreads them over the host's")
      ->type_name("N[,N]")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(-1, 1023));
}

CLI::Option* AddTopologyOption(CLI::App& command, Arguments& arguments) {
  return command
      .add_option(
          "--topology", arguments.topology,
          "star:N, fat-tree:N, leaf-spine:L,S,H, torus:XxYxZ, hypercube:D, dragonfly:A,P,H, "
          "or a file of ibsim or ibnetdiscover")
      ->type_name("T");
}

void AddPlay(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddCommand(app, Command::kPlay, "play",
                                 "Play a capture into an Ethernet port of a fabric", arguments);
  PlayOptions& play = arguments.out.play;
  command.add_option("FILE", play.file, "In pcap or pcapng")->required();
  command.add_option("--fabric", arguments.out.fabric, "The fabric, which must be up")
      ->type_name("NAME")
      ->required();
  command.add_option("--node", play.node, "The node that receives" + kFirstHostHelp)
      ->default_str("1")
      ->check(CLI::Range(1U, internal::kMostNodes));
  command.add_option("--pace", arguments.pace, "The capture's own, or as fast as it is taken")
      ->transform(OneOf({"captured", "full"}))
      ->capture_default_str();
  command.add_flag("--pad", play.replay.pad, "Pad frames of under 60 bytes");
  command.add_flag("--mend-checksums", play.replay.mend_checksums,
                   "Fill in IP, UDP and TCP checksums that offloading has left stale");
  AddJson(command, arguments);
  command.footer("To play into a program that opens emu, set WICK_DEVICE=emu:play=FILE");
}

void AddSim(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddCommand(app, Command::kSim, "sim",
                                 "Run traffic on a topology, and see where it hurts", arguments);
  SimOptions& sim = arguments.out.sim;
  AddTopologyOption(command, arguments)->required();
  command.add_option("--pattern", sim.pattern, "The traffic")
      ->transform(OneOf(PatternNames()))
      ->required();
  command
      .add_option("--bytes", sim.bytes,
                  "Of each flow, or of an all-reduce's vector, such as 4096 or 1MiB")
      ->type_name("N")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""));
  command.add_option("--senders", sim.senders, "Of an incast; the default is all other hosts")
      ->type_name("N");
  command.add_flag("--bystander", sim.has_bystander,
                   "Run one more flow beside an incast, and measure it");
  command
      .add_option("--routing", arguments.routing, "By the tables, or by the length of the queues")
      ->transform(OneOf({"static", "adaptive"}))
      ->capture_default_str();
  command.add_option("--congestion", arguments.congestion, "ECN and DCQCN, or FECN and BECN")
      ->transform(OneOf({"on", "off"}))
      ->capture_default_str();
  command.add_option("--pfc", arguments.pfc, "Without it, a full Ethernet switch drops frames")
      ->transform(OneOf({"on", "off"}))
      ->capture_default_str();
  command.add_option("--tables", sim.tables, "Take the routes that OpenSM dumped here")
      ->type_name("FOLDER");
  command.add_option("--cut", arguments.cuts, "Cut a cable in mid-run, as in leaf1:5@20us")
      ->type_name("NODE:PORT@TIME")
      ->allow_extra_args(false);
  command.add_option("--report", sim.report, "Also write one page that needs no other file")
      ->type_name("FILE.html");
  command.add_option("--memory", sim.memory_gib, "Refuse a run that would need more")
      ->type_name("GIB")
      ->check(CLI::Range(1U, 1U << 16))
      ->capture_default_str();
  AddJson(command, arguments);
  AddModelOption(AddWireOptions(command, arguments), arguments);
}

void AddCableOptions(CLI::App& link, Arguments& arguments) {
  emu::CableChange& change = arguments.out.link.change;
  link.add_option("NODE", arguments.out.link.node, "A name from the topology, or a node's number")
      ->required();
  link.add_option("PORT", arguments.out.link.port, "The port's number")->required();
  link.add_option("STATE", arguments.link_state)->transform(OneOf({"up", "down", "unplug"}));
  link.add_option("--ber", change.bit_error_rate, "The bit error rate into that port, such as 1e-7")
      ->type_name("RATE");
  link.add_option("--fec", arguments.fec, "Reed-Solomon, the Fire code (BASE-R), or none")
      ->transform(OneOf({"rs", "baser", "off"}));
  link.add_option("--width", change.width, "The most lanes that train")->type_name("LANES");
  link.add_option("--temperature", change.degrees, "The module's; at 80 the link goes down")
      ->type_name("CELSIUS");
}

CLI::Option* AddLmcOption(CLI::App& command, Arguments& arguments) {
  return command
      .add_option("--lmc", arguments.out.common.emulator.lmc,
                  "The built-in manager gives each port 2^N LIDs, with paths of their own")
      ->type_name("N")
      ->check(CLI::Range(0, 7));
}

void AddFabric(CLI::App& app, Arguments& arguments) {
  CLI::App& fabric = *app.add_subcommand("fabric", "Manage the fabrics that commands share");
  fabric.require_subcommand(1);
  const auto add = [&](Command kind, const char* name, const char* help) -> CLI::App& {
    CLI::App& command = AddCommand(fabric, kind, name, help, arguments);
    command.add_option("NAME", arguments.out.fabric, "The fabric")
        ->required(kind != Command::kFabricStatus && kind != Command::kFabricCheck);
    AddJson(command, arguments);
    return command;
  };
  CLI::App& up =
      AddWireOptions(add(Command::kFabricUp, "up", "Start one that stays until 'down'"), arguments);
  AddTopologyOption(up, arguments);
  AddLmcOption(up, arguments);
  AddManagerOption(up, arguments);
  AddNetworkOptions(up, arguments);
  AddPortsOption(up, arguments);
  AddCardsOption(up, arguments);
  add(Command::kFabricStatus, "status",
      "Show the nodes, processes, QPs and counters of one, or of all")
      .add_option("--format", arguments.out.status_format,
                  "Or else its topology, as a file or for Graphviz; or its ports' metrics")
      ->transform(OneOf({"summary", "topology", "dot", "prometheus"}))
      ->capture_default_str();
  CLI::App& check =
      add(Command::kFabricCheck, "check", "Find unreachable pairs and credit loops in its routes");
  CLI::Option* topology = AddTopologyOption(check, arguments)->excludes("NAME");
  CLI::Option* lmc = AddLmcOption(check, arguments)->needs(topology);
  check.add_option("--tables", arguments.out.tables, "Take the routes that OpenSM dumped there")
      ->type_name("FOLDER")
      ->needs(topology)
      ->excludes(lmc);
  AddCableOptions(
      add(Command::kFabricLink, "link", "Cut the cable in a port, mend it or degrade it"),
      arguments);
  CLI::App& card = add(Command::kFabricCard, "card", "Pull a card out of its node, or put it back");
  card.add_option("NODE", arguments.out.card.node, "The node's number")
      ->required()
      ->check(CLI::Range(1U, internal::kMostNodes));
  card.add_option("STATE", arguments.out.card.state)
      ->transform(OneOf({"remove", "insert"}))
      ->required();
  card.add_option("--port", arguments.out.card.port, "The card that has this port of the node")
      ->check(CLI::Range(1U, internal::kMaxPortsOfNode))
      ->capture_default_str();
  CLI::App& fault = add(Command::kFabricFault, "fault", "Give faults to all that are on it");
  fault.add_flag("--clear", arguments.clears, "End all its faults")
      ->excludes(fault.add_option("SPEC", arguments.faults, "As for --fault"));
  add(Command::kFabricDown, "down", "End one, which fails the devices that are on it");
  CLI::App& serve = AddWireOptions(*add(Command::kFabricServe, "serve", "").group(""), arguments);
  AddManagerOption(serve, arguments);
  AddLmcOption(serve, arguments);
  AddNetworkOptions(serve, arguments);
}

// The parser takes the value of an option that it does not know for one more argument, and would
// complain only of their number.
std::string Explain(const CLI::ParseError& error, const CLI::App& app) {
  const std::vector<std::string> unknown = app.remaining(/*recurse=*/true);
  const bool is_of_count = error.get_name() == "ArgumentMismatch";
  if (!is_of_count || unknown.empty() || !unknown[0].starts_with("--")) return error.what();
  return "this command has no option " + unknown[0];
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
  AddServe(app, arguments);
  AddPlay(app, arguments);
  AddFabric(app, arguments);
  AddSim(app, arguments);
  AddDecode(app, arguments);
  AddCoverage(app, arguments);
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
    if (arguments.command_name.empty())
      throw CLI::RequiredError("A command (such as selftest, info, run or vm)");
  } catch (const CLI::Success& help) {
    app.exit(help);
    invocation = {};
    return absl::OkStatus();
  } catch (const CLI::ParseError& error) {
    invocation.common.json = std::ranges::find(words, std::string_view("--json")) != words.end();
    return absl::InvalidArgumentError(Explain(error, app) + "; see 'wick --help'");
  }
  return CheckAll(arguments);
}

}  // namespace wick::tool
