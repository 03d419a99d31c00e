#include "firmware/firmware.h"

#include "ethernet/nic.h"
#include "firmware/extended_command.h"
#include "wick/fw/decode.h"

namespace wick::emu::internal {
namespace {

auto Families() {
  return std::array{MemoryHandlers(),   QpHandlers(),         QueueHandlers(),
                    DcHandlers(),       PortHandlers(),       StartupHandlers(),
                    EthernetHandlers(), SteeringHandlers(),   BondHandlers(),
                    SwitchHandlers(),   ProtectionHandlers(), SchedulingHandlers(),
                    SrqHandlers(),      FlowActionHandlers(), CongestionHandlers()};
}

const Handler* FindHandler(fw::internal::Code code) {
  for (const auto family : Families()) {
    const auto found = std::ranges::find(family, code, &Handler::code);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

void RequireImplemented(const Handler* handler) {
  Require(handler != nullptr, CommandStatus::kBadOpcode, "the model does not implement it");
}

bool IsProbe(Bytes input, std::string_view name, CommandStatus status) {
  const auto header = Load<fw::CommandHeader>(input.data());
  const bool reads_register =
      header.opcode() == fw::AccessRegister::kOpcode && header.op_mod() == fw::kReadRegister;
  // A query of an object that does not exist is the program's own mistake.
  return status == CommandStatus::kBadOpcode ||
         ((reads_register || name.starts_with("QUERY_")) && status == CommandStatus::kBadParameter);
}

}  // namespace

u64 HandledObjectTypes() {
  u64 types = 0;
  for (const auto family : Families()) {
    for (const Handler& handler : family) {
      const u16 type = fw::internal::FactsOf(handler.code)->object_type();
      if (type != 0 && type < 64) types |= u64{1} << type;
    }
  }
  return types;
}

Firmware::Firmware(Engine& adapter_engine)
    : engine(adapter_engine),
      core(engine.core),
      port(engine.port),
      vport(engine.vport),
      maximum(Capabilities::Maximum(core.config)),
      caps(engine.caps),
      pages(engine) {
  if (port.is_ethernet()) MakeNic();
}

Nic& Firmware::MakeNic() {
  if (nic == nullptr) {
    auto made = std::make_unique<Nic>(engine);
    nic = made.get();
    engine.objects.frames = std::move(made);
  }
  return *nic;
}

bool Firmware::Execute(Bytes input, MutableBytes output, CommandStatus injected) {
  engine.scheduler.EndRuns();
  if (core.monitor != nullptr) core.monitor->BeforeCommand(input);
  try {
    Require(injected == CommandStatus::kOk, injected, "a fault was injected");
    if (!Dispatch(input, output)) return false;
  } catch (Refusal& refusal) {
    ++core.counters.refused_commands;
    std::ranges::fill(output, 0);
    Store(output.data(),
          fw::ReplyHeader().set_status(refusal.status).set_syndrome(refusal.syndrome));
    const std::string name = fw::internal::NameOf(input);
    // Declining pages is the firmware's own whim, so there is nothing to explain.
    if (refusal.status != CommandStatus::kResourceBusy && core.config.report) {
      core.config.report({Report::Kind::kRefusedCommand, core.config.node, name,
                          std::move(refusal.rule), IsProbe(input, name, refusal.status)});
    }
  }
  ++core.counters.commands;
  if (core.monitor != nullptr) core.monitor->AfterCommand(input, output);
  return true;
}

bool Firmware::Dispatch(Bytes input, MutableBytes output) {
  const fw::internal::Code code = fw::internal::CodeOf(input);
  const Handler* handler = FindHandler(code);
  const Extension* extension = core.config.options.extension.get();
  const Extension::Entry* extended = extension != nullptr ? extension->Find(input) : nullptr;
  if (extended == nullptr) RequireImplemented(handler);
  if (handler != nullptr) {
    const fw::internal::CommandFacts& facts = *fw::internal::FactsOf(code);
    RequireLengths(input, facts.input->size, output, facts.output->size);
  }
  const When when = handler != nullptr ? handler->when : When::kRunning;
  Require(when == When::kAlways || phase != Phase::kDisabled, CommandStatus::kBadSystemState,
          "ENABLE_HCA must come first");
  Require(when < When::kRunning || phase == Phase::kRunning, CommandStatus::kBadSystemState,
          "it needs INIT_HCA, and must precede TEARDOWN_HCA");
  const u16 uid = Load<fw::CommandHeader>(input.data()).uid();
  RequireParameter(
      uid == 0 || uid == fw::kSharedUid || engine.objects.user_contexts.Find(uid) != nullptr,
      "user context %#x does not exist", uid);

  if (extended == nullptr) RequireOffered(*this, input);
  if (when == When::kRunningAndCreates) {
    const FirmwarePages::Supply supply = pages.PrepareForObject();
    if (supply == FirmwarePages::Supply::kAwaited) return false;
    Require(supply == FirmwarePages::Supply::kEnough, CommandStatus::kNoResources,
            "it needs more firmware pages, and the driver has none to give");
  }
  if (extended == nullptr) {
    handler->run(*this, input, output);
  } else {
    RunExtended(*extended, core.config.node, input, output, [&](Bytes changed) {
      RequireImplemented(handler);
      RequireParameter(fw::internal::CodeOf(changed) == code, "its handler changed its opcode");
      RequireOffered(*this, changed);
      handler->run(*this, changed, output);
    });
  }
  if (phase == Phase::kRunning && when == When::kRunning) pages.OfferSurplus();
  return true;
}

}  // namespace wick::emu::internal
