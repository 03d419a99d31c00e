// The wick command: runs what the command line asks for, and turns results into output and an exit
// status.
#include <iostream>
#include <nlohmann/json.hpp>

#include "arguments.h"
#include "fabric_check.h"
#include "fabric_commands.h"
#include "wick/internal/options/trace_settings.h"
#include "wick/internal/os/socket_file.h"
#include "wick/internal/shared_fabric/launcher.h"
#include "wick/internal/vm/serve.h"
#include "wick/internal/workbench/commands.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

constexpr int kFailed = 1, kWrongUsage = 2;

// Prints the outcome, and gives the exit status. The command may have begun the object itself.
int Conclude(const absl::Status& status, int on_error, bool json, Json& result,
             bool json_is_open = false) {
  result["ok"] = status.ok();
  if (!status.ok()) {
    result["error"] = std::string(status.message());
    std::cerr << "wick: " << status.message() << '\n';
  }
  if (json)
    std::cout
        << result.dump(2, ' ', false, Json::error_handler_t::replace).substr(json_is_open ? 1 : 0)
        << '\n';
  if (!std::cout.flush() || fflush(stdout) != 0 || ferror(stdout) != 0) {
    std::cerr << "wick: cannot write to standard output\n";
    return kFailed;
  }
  return status.ok() ? 0 : on_error;
}

// Gives the adapter its trace and its shared fabric, if it has those, for as long as `run` takes.
absl::StatusOr<int> Host(const Invocation& invocation, HostedAdapter& hosted,
                         const std::function<absl::StatusOr<int>()>& run) {
  const auto run_traced = [&]() -> absl::StatusOr<int> {
    WICK_ASSIGN_OR_RETURN(hosted.adapter.trace, StartTrace(invocation.common, hosted.link));
    return run();
  };
  if (!invocation.fabric) {
    if (hosted.node == emu::internal::kFirstHost) hosted.node = 1;
    return run_traced();
  }
  // The adapter's own switch applies its faults and capture in both directions, so the shared
  // fabric must not.
  EmulatorOptions wire = invocation.common.emulator;
  wire.fault_spec = wire.pcap = "";
  internal::OpenClosedStreams(0);
  WICK_ASSIGN_OR_RETURN(SharedFabric fabric, SharedFabric::Join(*invocation.fabric, wire));
  WICK_ASSIGN_OR_RETURN(hosted.node, fabric.ChooseNode(hosted.node));
  hosted.link = fabric.link();
  hosted.has_router = fabric.has_router();
  hosted.shared_fabric = fabric.folder();
  hosted.run = fabric.run();
  absl::StatusOr<int> status = run_traced();
  const absl::Status left = fabric.Leave();
  if (status.value_or(1) == 0) WICK_RETURN_IF_ERROR(left);
  return status;
}

absl::StatusOr<int> RunGuest(const Invocation& invocation) {
  VmOptions vm = invocation.vm;
  return Host(invocation, vm, [&] { return RunVm(vm); });
}

absl::Status Serve(const Invocation& invocation) {
  // Now, or the same command, given twice, would overwrite the trace of the first.
  WICK_RETURN_IF_ERROR(internal::MakeWayForSocket(invocation.serve.socket));
  HostedAdapter hosted = invocation.serve.adapter;
  const auto serve = [&]() -> absl::StatusOr<int> {
    WICK_RETURN_IF_ERROR(RunServe(hosted, invocation.serve.socket));
    return 0;
  };
  return Host(invocation, hosted, serve).status();
}

absl::Status BringFabricDown(const std::string& name) {
  WICK_ASSIGN_OR_RETURN(SharedFabric fabric, SharedFabric::Find(name));
  return fabric.BringDown();
}

absl::Status ChangeCable(const std::string& name, const Invocation& invocation) {
  WICK_ASSIGN_OR_RETURN(const SharedFabric fabric, SharedFabric::Find(name));
  const auto& [node, port, change] = invocation.link;
  return fabric.service()
      .Call(message::ChangeCable{port, change}, emu::internal::TextBytes(node))
      .status();
}

absl::Status MoveCard(const std::string& name, const Invocation& invocation) {
  WICK_ASSIGN_OR_RETURN(const SharedFabric fabric, SharedFabric::Find(name));
  const auto& [node, port, state] = invocation.card;
  const message::MoveCard request = {internal::PortId(node, port - 1), state == "remove"};
  WICK_RETURN_IF_ERROR(fabric.service().Call(request).status());
  return ShowPresentCards(fabric.folder());
}

absl::Status GiveFaults(const std::string& name, const std::string& spec) {
  WICK_ASSIGN_OR_RETURN(const SharedFabric fabric, SharedFabric::Find(name));
  return fabric.service().Call(message::Faults{}, emu::internal::TextBytes(spec)).status();
}

void ListUnhonoured(const Invocation& invocation, Json& result) {
  using enum Invocation::Command;
  const EmulatorOptions& emulator = invocation.common.emulator;
  std::vector<std::string> unhonoured = emu::ListUnhonoured(emulator.profile, emulator.link);
  if (emulator.profile.ports != 1 && !emulator.cards.virtual_function &&
      (invocation.command == kServe || invocation.common.seat)) {
    unhonoured.emplace_back("ports is 1, not 2");
  }
  for (const std::string& each : unhonoured) {
    std::cerr << "wick: the model cannot honour " << emulator.model << ": " << each << '\n';
    result["unhonoured"].push_back(each);
  }
}

absl::Status RunOwnCommand(const Invocation& invocation, Json& result, bool& json_is_open) {
  using enum Invocation::Command;
  const CommonOptions& common = invocation.common;
  const std::string fabric = invocation.fabric.value_or("");
  switch (invocation.command) {
    case kSelftest:
      if (invocation.selftest.report) return RunReport(common, invocation.selftest, result);
      return invocation.lockstep
                 ? RunLockstep(common, invocation.selftest, invocation.compare, result)
                 : RunSelftest(common, invocation.selftest, result);
    case kInfo: return RunInfo(common, invocation.info, result);
    case kDecode: return RunDecode(invocation.decode, common.json, json_is_open);
    case kCoverage: return RunCoverage(invocation.coverage, common.json, result);
    case kDiff: return RunDiff(invocation.compare, common.json, result);
    case kReplay: return RunReplay(common, invocation.compare, result);
    case kCmd: return RunCmd(common, invocation.poke, result);
    case kReg: return RunReg(common, invocation.poke, result);
    case kServe: return Serve(invocation);
    case kSim: return RunSim(common, invocation.sim, result);
    case kFabricFault: return GiveFaults(fabric, common.emulator.fault_spec);
    case kPlay: return RunPlay(fabric, invocation.play, common.json, result);
    case kFabricUp: return SharedFabric::BringUp(fabric, common.emulator);
    case kFabricStatus:
      if (invocation.status_format == "prometheus") {
        return RunFabricMetrics(invocation.fabric, common.json, result);
      }
      return invocation.status_format == "summary"
                 ? RunFabricStatus(invocation.fabric, common.json, result)
                 : RunFabricTopology(fabric, invocation.status_format == "dot", common.json,
                                     result);
    case kFabricCheck:
      return RunFabricCheck(invocation.fabric, common.emulator, invocation.tables, common.json,
                            result);
    case kFabricLink: return ChangeCable(fabric, invocation);
    case kFabricCard: return MoveCard(fabric, invocation);
    case kFabricDown: return BringFabricDown(fabric);
    case kFabricServe: return emu::internal::ServeFabric(fabric, common.emulator);
    default: return absl::OkStatus();
  }
}

int Main(std::span<char*> words) {
  using enum Invocation::Command;
  Invocation invocation;
  absl::Status usage = ParseArguments(words, invocation);
  if (usage.ok() && (invocation.command == kCmd || invocation.command == kReg))
    usage = CheckPoke(invocation.poke, invocation.command == kReg);
  const bool json = invocation.common.json;
  Json result = {{"device", invocation.common.device}, {"ok", false}};
  if (!usage.ok()) return Conclude(usage, kWrongUsage, json, result);
  if (!invocation.run.quiet) ListUnhonoured(invocation, result);
  if (invocation.command != kVm && invocation.command != kRun) {
    bool json_is_open = false;
    const absl::Status status = RunOwnCommand(invocation, result, json_is_open);
    // For diff and replay, status 1 means that the runs differ, so other failures get status 2.
    const bool could_not_compare =
        (invocation.command == kDiff || invocation.command == kReplay) && !absl::IsAborted(status);
    return Conclude(status, could_not_compare ? kWrongUsage : kFailed, json, result, json_is_open);
  }
  const absl::StatusOr<int> status = invocation.command == kVm
                                         ? RunGuest(invocation)
                                         : RunCommand(invocation.common, invocation.run);
  return status.ok() ? *status : Conclude(status.status(), kFailed, false, result);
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
