#include "wick/fw/decode.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "wick/fw/bar.h"
#include "wick/fw/commands.h"
#include "wick/fw/cqe.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/steering.h"
#include "wick/fw/wqe.h"

namespace wick::fw {
namespace {

template <class... Commands>
constexpr std::array<CommandLayouts, sizeof...(Commands)> kCommandTable = {
    CommandLayouts{Commands::kOpcode, &Commands::kLayout, &Commands::Reply::kLayout}...};

template <class... Layouts>
constexpr std::array<const Layout*, sizeof...(Layouts)> kLayoutTable = {&Layouts::kLayout...};

std::string DescribeValue(const Field& field, Bytes bytes) {
  const u32 end_bit = field.first_bit + field.width;
  const size_t first_byte = field.first_bit / 8;
  if (field.nested != nullptr && first_byte < bytes.size()) {
    std::string text = Describe(*field.nested, bytes.subspan(first_byte));
    return text == "{}" ? "" : text;
  }
  if (end_bit > bytes.size() * 8) return "";
  if (field.width > 64) {
    Bytes raw = bytes.subspan(first_byte, field.width / 8);
    if (std::ranges::all_of(raw, [](u8 byte) { return byte == 0; })) return "";
    return absl::BytesToHexString({reinterpret_cast<const char*>(raw.data()), raw.size()});
  }
  const u64 value = ValueOf(field, bytes);
  return value == 0 ? "" : absl::StrFormat("%#x", value);
}

// The layout of what follows the fixed part of this command, and of its reply.
const Layout* TrailingLayout(Bytes input) {
  if (input.size() < sizeof(AccessRegister)) return nullptr;
  const auto header = Load<CommandHeader>(input.data());
  if (header.opcode() == QueryHcaCap::kOpcode || header.opcode() == SetHcaCap::kOpcode) {
    switch (static_cast<CapabilityType>(header.op_mod() >> 1)) {
      case CapabilityType::kGeneral: return &GeneralCaps::kLayout;
      case CapabilityType::kOnDemandPaging: return &PagingCaps::kLayout;
      case CapabilityType::kAtomic: return &AtomicCaps::kLayout;
      case CapabilityType::kEthernet: return &EthernetCaps::kLayout;
      case CapabilityType::kFlowTables: return &FlowTableCaps::kLayout;
      case CapabilityType::kRoce: return &RoceCaps::kLayout;
      case CapabilityType::kDeviceMemory: return &DeviceMemoryCaps::kLayout;
    }
  } else if (header.opcode() == AccessRegister::kOpcode) {
    switch (Load<AccessRegister>(input.data()).register_id()) {
      case RegisterId::kPmtu: return &Pmtu::kLayout;
      case RegisterId::kPtys: return &Ptys::kLayout;
      case RegisterId::kPaos: return &Paos::kLayout;
      case RegisterId::kPfcc: return &Pfcc::kLayout;
      case RegisterId::kPpcnt: return &Ppcnt::kLayout;
      case RegisterId::kPvlc: return &Pvlc::kLayout;
      case RegisterId::kNodeDescription: return &NodeDescription::kLayout;
      case RegisterId::kHostEndianness: return &HostEndianness::kLayout;
    }
  }
  return nullptr;
}

std::string DescribeExchange(Bytes input, Bytes bytes, bool is_reply) {
  if (input.size() < sizeof(CommandHeader)) return "(too short for a command)";
  const u16 opcode = Load<CommandHeader>(input.data()).opcode();
  const CommandLayouts* command = FindCommand(opcode);
  Layout layout = is_reply ? ReplyHeader::kLayout : CommandHeader::kLayout;
  if (command != nullptr) layout = *(is_reply ? command->output : command->input);
  if (!is_reply) layout.fields = layout.fields.subspan(1);  // The name gives the opcode.
  std::string text = CommandName(opcode) + Describe(layout, bytes);
  const Layout* trailing = TrailingLayout(input);
  if (trailing != nullptr && bytes.size() > layout.size) {
    absl::StrAppend(&text, " ", std::string(trailing->name),
                    Describe(*trailing, bytes.subspan(layout.size)));
  }
  return text;
}

}  // namespace

std::span<const CommandLayouts> AllCommands() {
  return kCommandTable<
      QueryHcaCap, QueryAdapter, InitHca, TeardownHca, EnableHca, DisableHca, QueryPages,
      ManagePages, SetHcaCap, QueryIssi, SetIssi, Nop, AllocPd, DeallocPd, AllocUar, DeallocUar,
      AllocXrcd, DeallocXrcd, CreateUctx, DestroyUctx, CreateMkey, QueryMkey, DestroyMkey,
      QuerySpecialContexts, PageFaultResume, CreateUmem, DestroyUmem, CreateEq, DestroyEq, QueryEq,
      CreateCq, DestroyCq, QueryCq, ModifyCq, CreateQp, DestroyQp, Rst2InitQp, Init2RtrQp,
      Rtr2RtsQp, Rts2RtsQp, SqErr2RtsQp, Init2InitQp, QpToError, QpToReset, QueryQp, AttachToMcg,
      DetachFromMcg, CreateRmp, ModifyRmp, DestroyRmp, QueryRmp, CreateXrcSrq, DestroyXrcSrq,
      QueryXrcSrq, ArmXrcSrq, AccessRegister, MadIfc, QueryVportState, QueryNicVportContext,
      ModifyNicVportContext, QueryRoceAddress, SetRoceAddress, QueryHcaVportContext,
      ModifyHcaVportContext, QueryHcaVportGid, QueryHcaVportPkey, SetL2TableEntry,
      AllocTransportDomain, DeallocTransportDomain, CreateTis, DestroyTis, QueryTis, CreateSq,
      ModifySq, DestroySq, QuerySq, CreateRq, ModifyRq, DestroyRq, QueryRq, CreateRqt, ModifyRqt,
      DestroyRqt, CreateTir, ModifyTir, DestroyTir, QueryTir, DeleteL2TableEntry, QueryVnicEnv,
      SetFlowTableRoot, CreateFlowTable, DestroyFlowTable, ModifyFlowTable, CreateFlowGroup,
      DestroyFlowGroup, SetFlowTableEntry, DeleteFlowTableEntry, AllocFlowCounter,
      DeallocFlowCounter, QueryFlowCounter, QueryVportCounter, AllocQCounter, DeallocQCounter,
      QueryQCounter, AllocMemic, DeallocMemic, CreateDct, DestroyDct, DrainDct, QueryDct, ArmDct,
      QueryLag>;
}

std::span<const Layout* const> AllLayouts() {
  return kLayoutTable<
      FirmwareRevision, InterfaceRevision, CommandQueueLow, Initializing, HealthBuffer,
      CommandEntry, MailboxControl, CqDoorbell, EqDoorbell, CommandHeader, ReplyHeader, GeneralCaps,
      PagingCaps, AtomicCaps, RoceCaps, AddressPath, QpContext, MkeyContext, CqContext, EqContext,
      WorkQueueContext, RmpContext, XrcSrqContext, UmemContext, HcaVportContext, NicVportContext,
      NicVportSelect, MacEntry, RoceAddress, TrafficCounter, Paos, Pmtu, Ptys, Pvlc,
      InfiniBandPortCounters, Ppcnt, NodeDescription, HostEndianness, EthernetCaps, EthernetSegment,
      SqContext, RqContext, TisContext, HashFields, TirContext, RqtContext, Ieee8023Counters,
      Rfc2863Counters, Rfc2819Counters, EthernetPpcnt, Pfcc, MatchSupport, FlowTableProperties,
      FlowTableCaps, HeaderMatch, FlowTableContext, FlowContext, FlowDestination, FlowCounterEntry,
      ControlSegment, RemoteSegment, AtomicSegment, DataSegment, InlineHeader, XrcSegment,
      AddressVector, UmrSegment, NextSegment, Cqe, Eqe, DctContext, DeviceMemoryCaps, MiniCqe,
      RepeatBlock, RepeatEntry>;
}

const CommandLayouts* FindCommand(u16 opcode) {
  const auto commands = AllCommands();
  const auto found = std::ranges::find(commands, opcode, &CommandLayouts::opcode);
  return found == commands.end() ? nullptr : &*found;
}

std::string CommandName(u16 opcode) {
  if (const CommandLayouts* command = FindCommand(opcode)) return std::string(command->input->name);
  const auto named = std::ranges::find(NamedCommands(), opcode, &NamedCommand::opcode);
  return named != NamedCommands().end() ? std::string(named->name)
                                        : absl::StrFormat("opcode %#x", opcode);
}

std::optional<u16> FindOpcode(std::string_view name) {
  for (const CommandLayouts& command : AllCommands()) {
    if (command.input->name == name) return command.opcode;
  }
  const auto named = std::ranges::find(NamedCommands(), name, &NamedCommand::name);
  return named != NamedCommands().end() ? std::optional(named->opcode) : std::nullopt;
}

u64 ValueOf(const Field& field, Bytes bytes) {
  u64 value = 0;
  for (u32 bit = field.first_bit; bit < field.first_bit + field.width; ++bit) {
    value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
  }
  return value;
}

std::string Describe(const Layout& layout, Bytes bytes) {
  std::string text;
  for (const Field& field : layout.fields) {
    const std::string value = DescribeValue(field, bytes);
    if (value.empty()) continue;
    absl::StrAppend(&text, text.empty() ? "" : " ", std::string(field.name), "=", value);
  }
  return "{" + text + "}";
}

std::string DescribeCommand(Bytes input) { return DescribeExchange(input, input, false); }

std::string DescribeReply(Bytes input, Bytes output) {
  return DescribeExchange(input, output, true);
}

}  // namespace wick::fw
