#include "pci/tool_mailbox.h"

#include "firmware/chip_registers.h"
#include "firmware/registers.h"

namespace wick::emu::internal {
namespace {

void ExplainToolRefusal(Core& core, const fw::ToolRegisterAccess& access, std::string rule) {
  if (!core.config.report) return;
  // Tools learn what an adapter has by reading it.
  core.config.report({Report::Kind::kRefusedCommand, core.config.node, "the tools' mailbox",
                      std::move(rule), access.method() == fw::RegisterMethod::kRead});
}

}  // namespace

u32 ToolMailbox::Read(u32 address) const {
  if (address == kControlAddress) return fw::Be32(control_.w[0]);
  if (address == kSizeAddress) return kDataBytes;
  return IsData(address) ? fw::Be32(Load<u32>(&data_[address - kDataAddress])) : 0;
}

void ToolMailbox::Write(Firmware& firmware, u32 address, u32 value) {
  if (IsData(address)) return Store(&data_[address - kDataAddress], fw::Be32(value));
  if (address != kControlAddress) return;
  control_.w[0] = fw::Be32(value);
  if (control_.busy()) control_.set_status(Run(firmware)).set_busy(false);
}

fw::ToolStatus ToolMailbox::Run(Firmware& firmware) {
  if (firmware.core.halted()) return fw::ToolStatus::kOperationalError;
  const Profile& profile = firmware.core.config.options.profile;
  switch (control_.opcode()) {
    case fw::ToolOpcode::kQueryCapabilities:
      Store(data_.data(), fw::ToolCapabilities()
                              .set_fw_info_psid(true)
                              .set_all_registers(true)
                              .set_pcam_reg(firmware.caps.general.pcam_reg())
                              .set_mcam_reg(firmware.caps.general.mcam_reg()));
      return fw::ToolStatus::kOk;
    case fw::ToolOpcode::kQueryFirmware:
      Store(data_.data(), fw::ToolFirmwareInfo()
                              .set_major(profile.firmware_major)
                              .set_minor(profile.firmware_minor)
                              .set_subminor(profile.firmware_subminor)
                              .set_psid(PsidOf(profile)));
      return fw::ToolStatus::kOk;
    case fw::ToolOpcode::kAccessRegister: {
      auto access = Load<fw::ToolRegisterAccess>(data_.data());
      const fw::RegisterStatus status = RunRegisterAccess(firmware, access);
      Store(data_.data(), access.set_status(status).set_is_response(true));
      return fw::ToolStatus::kOk;
    }
  }
  return fw::ToolStatus::kBadOpcode;
}

fw::RegisterStatus ToolMailbox::RunRegisterAccess(Firmware& firmware,
                                                  const fw::ToolRegisterAccess& access) {
  using enum fw::RegisterStatus;
  const MutableBytes room = MutableBytes(data_).subspan(sizeof(access));
  if (access.operation_type() != fw::kOperationTlv || access.register_type() != fw::kRegisterTlv) {
    return kUnknownTlv;
  }
  const size_t dwords = access.register_dwords();
  if (dwords == 0 || dwords - 1 > room.size() / 4) return kBadParameter;
  const bool write = access.method() == fw::RegisterMethod::kWrite;
  if (!write && access.method() != fw::RegisterMethod::kRead) return kUnknownMethod;

  // The reply takes the place of the request.
  const MutableBytes reply = room.first((dwords - 1) * 4);
  const std::vector<u8> request(reply.begin(), reply.end());
  std::ranges::fill(reply, 0);
  Call call{0, request, reply};
  firmware.engine.scheduler.EndRuns();
  try {
    if (AccessKnownRegister(firmware, fw::RegisterId{access.register_id()}, write, call))
      return kOk;
  } catch (Refusal& refusal) {
    ExplainToolRefusal(firmware.core, access, std::move(refusal.rule));
    const bool is_short = refusal.status == CommandStatus::kBadInputLength ||
                          refusal.status == CommandStatus::kBadOutputLength;
    return is_short ? kTooShort : kBadParameter;
  }
  ExplainToolRefusal(
      firmware.core, access,
      absl::StrFormat("the model does not implement register %#x", access.register_id()));
  return kUnknownRegister;
}

}  // namespace wick::emu::internal
