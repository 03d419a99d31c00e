// The wick command: parses the command line, and turns results into output and an exit status.
#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "options.h"
#include "vm/vm.h"
#include "wick/gid.h"

namespace wick::tool {
namespace {

constexpr int kFailed = 1, kWrongUsage = 2;

// The options as they were typed.
struct Arguments {
  std::string device = DeviceName::Default();
  std::string model = "cx6", link = "ib", manager = "builtin", seed = "1", bind = "mlx5";
  std::optional<std::string> pose, pcap, address;
  std::vector<std::string> faults;
  bool json = false, no_adapter = false;
  SelftestOptions selftest;
  VmOptions vm;
};

CLI::IsMember OneOf(std::vector<std::string> names) {
  return CLI::IsMember(std::move(names), CLI::ignore_case);
}

void AddEmulatorOptions(CLI::App& command, Arguments& arguments) {
  CLI::App& group = *command.add_option_group("Emulator");
  group.add_option("--model", arguments.model, "The adapter: cx5, cx6 or cx7")
      ->capture_default_str();
  group.add_option("--link", arguments.link, "InfiniBand or RoCEv2")
      ->transform(OneOf({"ib", "roce"}))
      ->capture_default_str();
  group.add_option("--pose", arguments.pose, "Another PCI identity: vf, or a device id");
  group.add_option("--sm", arguments.manager, "With external, InfiniBand ports wait in Init")
      ->transform(OneOf({"builtin", "external"}))
      ->capture_default_str();
  group.add_option("--pcap", arguments.pcap, "Capture the wire to this file")->type_name("FILE");
  group.add_option("--fault", arguments.faults, "Packet faults, as in drop=0.01,reorder=0.1")
      ->type_name("SPEC")
      ->allow_extra_args(false);
  group.add_option("--seed", arguments.seed, "Fixes every random choice")
      ->type_name("N")
      ->capture_default_str();
}

CLI::App& AddDeviceCommand(CLI::App& app, const char* name, const char* help,
                           Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option(
      "--device", arguments.device,
      "emu, vfio:0000:03:00.0 or devx:mlx5_0; the default is $WICK_DEVICE, else emu");
  command.add_option("--address", arguments.address, "The port's IPv4 or IPv6 address on RoCE");
  command.add_flag("--json", arguments.json, "Print one JSON object");
  AddEmulatorOptions(command, arguments);
  return command;
}

void AddSelftest(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddDeviceCommand(
      app, "selftest", "Bring an adapter up in stages, then verify and time traffic", arguments);
  SelftestOptions& options = arguments.selftest;
  command.add_option("--payload", options.payload, "Also stream this file over RC and compare it")
      ->type_name("FILE");
  CLI::Option* listen =
      command
          .add_option("--listen", options.listen, "Wait for a peer at [HOST:]PORT, or at a path")
          ->type_name("PLACE");
  command.add_option("--connect", options.connect, "Join the peer at HOST:PORT, or at a path")
      ->type_name("PLACE")
      ->excludes(listen);
}

void AddVm(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("vm", "Run a command in a guest with an emulated adapter");
  VmOptions& vm = arguments.vm;
  command.add_option("--bind", arguments.bind, "The guest's driver for the adapter")
      ->transform(OneOf({"mlx5", "vfio", "none"}))
      ->capture_default_str();
  command.add_option("--kernel", vm.kernel, "An unpacked kernel package")->type_name("DIR");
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

absl::StatusOr<EmulatorOptions> CheckEmulator(const Arguments& arguments) {
  EmulatorOptions options;
  WICK_ASSIGN_OR_RETURN(options.profile, emu::FindProfile(arguments.model));
  if (arguments.pose) WICK_RETURN_IF_ERROR(emu::Pose(*arguments.pose, options.profile));
  options.link = arguments.link == "roce" ? emu::LinkType::kRoce : emu::LinkType::kInfiniBand;
  options.subnet_manager = arguments.manager == "builtin";
  if (!absl::SimpleAtoi(arguments.seed, &options.seed)) {
    return absl::InvalidArgumentError("--seed takes a whole number from 0 up, not '" +
                                      arguments.seed + "'");
  }
  for (const std::string& spec : arguments.faults) {
    WICK_ASSIGN_OR_RETURN(const auto faults, emu::ParseFaults(spec));
    options.faults.insert(options.faults.end(), faults.begin(), faults.end());
  }
  if (arguments.pcap && arguments.pcap->empty())
    return absl::InvalidArgumentError("--pcap needs a file");
  options.pcap = arguments.pcap.value_or("");
  std::error_code ignored;
  if (std::filesystem::equivalent(options.pcap, arguments.selftest.payload.value_or(""), ignored)) {
    return absl::InvalidArgumentError("--pcap names the payload, which it would overwrite");
  }
  return options;
}

absl::StatusOr<CommonOptions> CheckCommon(const CLI::App& command, const Arguments& arguments) {
  CommonOptions options;
  WICK_ASSIGN_OR_RETURN(const DeviceName name, DeviceName::Parse(arguments.device));
  options.device = arguments.device;
  options.kind = name.kind;
  options.json = arguments.json;
  WICK_ASSIGN_OR_RETURN(options.emulator, CheckEmulator(arguments));
  if (arguments.address && !(options.roce_address = ParseGid(*arguments.address))) {
    return absl::InvalidArgumentError("'" + *arguments.address +
                                      "' is not an IPv4 or IPv6 address");
  }
  const bool emulated = name.kind == DeviceName::Kind::kEmulated;
  for (const CLI::Option* option : command.get_option_group("Emulator")->get_options()) {
    if (!emulated && option->count() != 0) {
      return absl::InvalidArgumentError(option->get_name() + " applies only to --device emu, not " +
                                        arguments.device);
    }
  }
  if (emulated && (arguments.selftest.listen || arguments.selftest.connect)) {
    return absl::InvalidArgumentError(
        "--listen and --connect need a vfio: or devx: device; emu lives in one process");
  }
  return options;
}

// Prints the outcome, and gives the exit status.
int Conclude(const absl::Status& status, int on_error, bool json, Json& result) {
  result["ok"] = status.ok();
  if (!status.ok()) {
    result["error"] = std::string(status.message());
    std::cerr << "wick: " << status.message() << '\n';
  }
  if (json) std::cout << result.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
  if (!std::cout.flush() || fflush(stdout) != 0 || ferror(stdout) != 0) {
    std::cerr << "wick: cannot write to standard output\n";
    return kFailed;
  }
  return status.ok() ? 0 : on_error;
}

int RunGuest(Arguments& arguments, Json& result) {
  VmOptions& vm = arguments.vm;
  absl::StatusOr<EmulatorOptions> emulator = CheckEmulator(arguments);
  if (vm.command.empty()) {
    emulator = absl::InvalidArgumentError("give a command after --, as in: wick vm -- ibv_devinfo");
  }
  if (!emulator.ok()) return Conclude(emulator.status(), kWrongUsage, false, result);
  vm.bind = arguments.bind == "mlx5"   ? VmOptions::Bind::kMlx5
            : arguments.bind == "vfio" ? VmOptions::Bind::kVfio
                                       : VmOptions::Bind::kNone;
  vm.has_adapter = !arguments.no_adapter;
  vm.link = emulator->link;
  vm.adapter.profile = emulator->profile;
  vm.subnet_manager = emulator->subnet_manager;
  vm.seed = emulator->seed;
  vm.faults = emulator->faults;
  vm.pcap = emulator->pcap;
  const absl::StatusOr<int> status = RunVm(vm);
  return status.ok() ? *status : Conclude(status.status(), kFailed, false, result);
}

int Main(std::span<char*> words) {
  Arguments arguments;
  CLI::App app("Wick: a user-space driver for mlx5 adapters, and an emulator of them", "wick");
  app.set_version_flag("--version", "wick " WICK_VERSION);
  app.require_subcommand(0, 1);
  AddSelftest(app, arguments);
  AddDeviceCommand(app, "info", "Show an adapter's identity, limits, port and health", arguments);
  AddVm(app, arguments);

  // A guest's command is cut off here, so that the parser cannot alter its words.
  if (words.size() > 1 && std::string_view(words[1]) == "vm") {
    const auto dashes = std::ranges::find(words, std::string_view("--"));
    if (dashes != words.end()) arguments.vm.command.assign(dashes + 1, words.end());
    words = {words.begin(), dashes};
  }
  absl::Status usage;
  try {
    app.parse(static_cast<int>(words.size()), words.data());
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command (selftest, info or vm)");
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    usage = absl::InvalidArgumentError(std::string(error.what()) + "; see 'wick --help'");
  }
  Json result = {{"device", arguments.device}, {"ok", false}};
  const bool json = std::ranges::find(words, std::string_view("--json")) != words.end();
  if (!usage.ok()) return Conclude(usage, kWrongUsage, json, result);

  const CLI::App& command = *app.get_subcommands().front();
  if (command.get_name() == "vm") return RunGuest(arguments, result);
  const absl::StatusOr<CommonOptions> common = CheckCommon(command, arguments);
  if (!common.ok()) return Conclude(common.status(), kWrongUsage, json, result);
  const absl::Status status = command.get_name() == "info"
                                  ? RunInfo(*common, result)
                                  : RunSelftest(*common, arguments.selftest, result);
  return Conclude(status, kFailed, common->json, result);
}

}  // namespace
}  // namespace wick::tool

int main(int argc, char** argv) {
  try {
    return wick::tool::Main({argv, static_cast<size_t>(argc)});
  } catch (const std::exception& error) {
    std::cerr << "wick: " << error.what() << '\n';
    return wick::tool::kFailed;
  }
}
