#include "wick/fw/decode.h"

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "catalogue.h"
#include "wick/fw/bar.h"
#include "wick/fw/clock.h"
#include "wick/fw/commands.h"
#include "wick/fw/congestion.h"
#include "wick/fw/cqe.h"
#include "wick/fw/diagnostics.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/flow_actions.h"
#include "wick/fw/protection.h"
#include "wick/fw/scheduling.h"
#include "wick/fw/steering.h"
#include "wick/fw/tags.h"
#include "wick/fw/vendor_tools.h"
#include "wick/fw/wqe.h"
#include "wick/internal/firmware_cmds/command_table.h"

namespace wick::fw {
namespace {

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
  if (internal::IsSecret(field)) return "(hidden)";
  if (field.width > 64) {
    Bytes raw = bytes.subspan(first_byte, field.width / 8);
    if (std::ranges::all_of(raw, [](u8 byte) { return byte == 0; })) return "";
    return absl::BytesToHexString({reinterpret_cast<const char*>(raw.data()), raw.size()});
  }
  const u64 value = ValueOf(field, bytes);
  return value == 0 ? "" : absl::StrFormat("%#x", value);
}

std::string DescribeExchange(Bytes input, Bytes bytes, bool is_reply) {
  if (input.size() < sizeof(CommandHeader)) return "(too short for a command)";
  Layout layout = is_reply ? internal::OutputLayoutOf(input) : internal::InputLayoutOf(input);
  if (!is_reply) layout.fields = layout.fields.subspan(1);  // The name gives the opcode.
  std::string text = internal::NameOf(input) + Describe(layout, bytes);
  const Layout* trailing = TrailingLayout(input);
  if (trailing != nullptr && bytes.size() > layout.size) {
    absl::StrAppend(&text, " ", std::string(trailing->name),
                    Describe(*trailing, bytes.subspan(layout.size)));
  }
  return text;
}

}  // namespace

std::span<const CommandLayouts> AllCommands() {
  return internal::Catalogue::Current().with_layouts;
}

std::span<const NamedCommand> NamedCommands() { return internal::Catalogue::Current().only_named; }

std::span<const NamedRegister> AllRegisters() { return internal::Catalogue::Current().registers; }

std::span<const Layout* const> AllLayouts() {
  return kLayoutTable<
      FirmwareRevision, InterfaceRevision, CommandQueueLow, Initializing, HealthBuffer,
      CommandEntry, MailboxControl, CqDoorbell, EqDoorbell, CommandHeader, ReplyHeader, GeneralCaps,
      PagingCaps, AtomicCaps, RoceCaps, AddressPath, QpContext, QpExtension, MkeyContext, CqContext,
      EqContext, WorkQueueContext, RmpContext, XrcSrqContext, UmemContext, HcaVportContext,
      NicVportContext, NicVportSelect, MacEntry, RoceAddress, TrafficCounter, Paos, Pmtu, Ptys,
      Pvlc, InfiniBandPortCounters, Ppcnt, NodeDescription, HostEndianness, EthernetCaps,
      EthernetSegment, SqContext, RqContext, TisContext, HashFields, TirContext, RqtContext,
      Ieee8023Counters, Rfc2863Counters, Rfc2819Counters, EthernetPpcnt, Pfcc, MatchSupport,
      FlowTableProperties, FlowTableCaps, HeaderMatch, FlowTableContext, FlowContext,
      FlowDestination, FlowCounterEntry, ControlSegment, RemoteSegment, AtomicSegment, DataSegment,
      InlineHeader, XrcSegment, AddressVector, UmrSegment, NextSegment, Cqe, Eqe, DctContext,
      DeviceMemoryCaps, MiniCqe, RepeatBlock, RepeatEntry, EventCaps, Mpein, Pplm, Pmaos, Mtmp,
      PhysicalCounters, QosCaps, RateLimitContext, Mtutc, Mcam, LagContext, EswVportContext,
      PhysicalStatistics, Pcam, Pmlp, Mcia, Pddr, LinkOperation, LinkTrouble, ModuleInfo,
      ModuleFlags, Ppaos, Sltp, Mgir, Mfpa, ToolMailboxControl, ToolCapabilities, ToolFirmwareInfo,
      ToolRegisterAccess, CryptoCaps, VirtioCaps, DifFormat, SignatureBsf, CryptoBsf, PsvSegment,
      SignatureCqe, TagHeader, RendezvousHeader, TagSegment, TagCqe, XrqContext, SchedulingContext,
      AllFlowTableCaps, FlowMatch, HeaderChange, HeaderCopy, MeterParameters, FlowMeterContext,
      SamplerContext, ReactionParameters, NotificationParameters>;
}

const CommandLayouts* FindCommand(u16 opcode) {
  const auto commands = AllCommands();
  const auto found = std::ranges::find(commands, opcode, &CommandLayouts::opcode);
  return found == commands.end() ? nullptr : &*found;
}

std::string CommandName(u16 opcode) {
  const internal::CommandFacts* facts = internal::FactsOf(opcode);
  return facts != nullptr ? std::string(facts->name) : absl::StrFormat("opcode %#x", opcode);
}

std::optional<u16> FindOpcode(std::string_view name) {
  const auto table = internal::CommandTable();
  const auto found = std::ranges::find(table, name, &internal::CommandFacts::name);
  return found != table.end() ? std::optional(found->opcode()) : std::nullopt;
}

std::span<const NamedRegister> internal::BuiltInRegisters() {
  using enum RegisterId;
  static constexpr NamedRegister kRegisters[] = {
      {"PMTU", kPmtu, &Pmtu::kLayout},
      {"PTYS", kPtys, &Ptys::kLayout},
      {"PAOS", kPaos, &Paos::kLayout},
      {"PFCC", kPfcc, &Pfcc::kLayout},
      {"PPCNT", kPpcnt, &Ppcnt::kLayout},
      {"PVLC", kPvlc, &Pvlc::kLayout},
      {"PMAOS", kPmaos, &Pmaos::kLayout},
      {"PPLM", kPplm, &Pplm::kLayout},
      {"PCAM", kPcam, &Pcam::kLayout},
      {"PMLP", kPmlp, &Pmlp::kLayout},
      {"MCIA", kMcia, &Mcia::kLayout},
      {"SLTP", kSltp, &Sltp::kLayout},
      {"PDDR", kPddr, &Pddr::kLayout},
      {"PPAOS", kPpaos, &Ppaos::kLayout},
      {"MGIR", kMgir, &Mgir::kLayout},
      {"MFPA", kMfpa, &Mfpa::kLayout},
      {"MTMP", kMtmp, &Mtmp::kLayout},
      {"MPEIN", kMpein, &Mpein::kLayout},
      {"MTUTC", kMtutc, &Mtutc::kLayout},
      {"MCAM", kMcam, &Mcam::kLayout},
      {"NODE_DESC", kNodeDescription, &NodeDescription::kLayout},
      {"HOST_ENDIANNESS", kHostEndianness, &HostEndianness::kLayout}};
  return kRegisters;
}

std::span<const CapabilityPage> AllCapabilityPages() {
  using enum CapabilityType;
  static constexpr CapabilityPage kPages[] = {
      {"general", kGeneral, &GeneralCaps::kLayout},
      {"ethernet", kEthernet, &EthernetCaps::kLayout},
      {"paging", kOnDemandPaging, &PagingCaps::kLayout},
      {"atomic", kAtomic, &AtomicCaps::kLayout},
      {"roce", kRoce, &RoceCaps::kLayout},
      {"flow_tables", kFlowTables, &AllFlowTableCaps::kLayout},
      {"qos", kQos, &QosCaps::kLayout},
      {"device_memory", kDeviceMemory, &DeviceMemoryCaps::kLayout},
      {"events", kEvents, &EventCaps::kLayout},
      {"virtio", kVirtio, &VirtioCaps::kLayout},
      {"crypto", kCrypto, &CryptoCaps::kLayout}};
  return kPages;
}

Capability FindCapability(std::string_view name) {
  const size_t dot = name.find('.');
  for (const CapabilityPage& page : AllCapabilityPages()) {
    if (dot == std::string_view::npos || page.name != name.substr(0, dot)) continue;
    const auto field = std::ranges::find(page.layout->fields, name.substr(dot + 1), &Field::name);
    if (field != page.layout->fields.end() && field->width <= 64 && field->nested == nullptr)
      return {page.type, &*field};
  }
  return {};
}

const Layout* TrailingLayout(Bytes input) {
  const auto header = Peek<AccessRegister>(input);
  if (header.opcode() == QueryHcaCap::kOpcode || header.opcode() == SetHcaCap::kOpcode) {
    for (const CapabilityPage& page : AllCapabilityPages()) {
      if (static_cast<u16>(page.type) == header.op_mod() >> 1) return page.layout;
    }
  } else if (header.opcode() == AccessRegister::kOpcode) {
    for (const NamedRegister& each : AllRegisters()) {
      if (each.id == header.register_id()) return each.layout;
    }
  }
  return nullptr;
}

u64 ValueOf(const Field& field, Bytes bytes) {
  const u32 end = field.first_bit + field.width;
  u64 value = 0;
  for (u32 bit = field.first_bit, count = 0; bit < end; bit += count) {
    count = std::min(8 - bit % 8, end - bit);
    value = value << count | (bytes[bit / 8] >> (8 - bit % 8 - count) & ((1U << count) - 1));
  }
  return value;
}

void SetValue(const Field& field, MutableBytes bytes, u64 value) {
  for (u32 bit = field.first_bit + field.width; bit-- > field.first_bit; value >>= 1) {
    const u8 mask = 0x80 >> bit % 8;
    bytes[bit / 8] = value & 1 ? bytes[bit / 8] | mask : bytes[bit / 8] & ~mask;
  }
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
