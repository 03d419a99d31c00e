#include "wick/internal/firmware_cmds/command_table.h"

#include <numeric>

#include "catalogue.h"
#include "field_paths.h"
#include "wick/fw/congestion.h"
#include "wick/fw/decode.h"
#include "wick/fw/flow_actions.h"
#include "wick/fw/protection.h"
#include "wick/fw/scheduling.h"
#include "wick/fw/tags.h"

namespace wick::fw::internal {
namespace {

using Role = CommandFacts::Role;
using Users = CommandFacts::Users;
using enum CommandFacts::Role;
using enum CommandFacts::Users;

template <class Command, class Creator>
constexpr Parent Names(std::string_view path, bool (*is_named)(Bytes) = nullptr) {
  return {CodeOf<Creator>(), FieldAt(Command::kLayout, path), is_named};
}

constexpr Parent Replaceable(Parent parent) {
  parent.is_replaceable = true;
  return parent;
}

template <class Command>
constexpr CommandFacts Plain(Users users, Role role = kOther, Code creator = 0, Field number = {},
                             std::span<const Parent> parents = {}) {
  return {CodeOf<Command>(),
          Command::kLayout.name,
          &Command::kLayout,
          &Command::Reply::kLayout,
          users,
          role,
          creator,
          number,
          parents};
}

template <class Command>
constexpr CommandFacts Creates(Users users, std::string_view number,
                               std::span<const Parent> parents = {}) {
  CommandFacts facts = Plain<Command>(users, kCreates, CodeOf<Command>(),
                                      FieldAt(Command::Reply::kLayout, number), parents);
  facts.meaning = Meaning{facts.code};
  return facts;
}

// For an object whose numbers come from another kind's range.
constexpr CommandFacts Among(Meaning range, CommandFacts creation) {
  creation.meaning = range;
  return creation;
}

template <class Command>
constexpr CommandFacts CreatesUnnumbered(std::span<const Parent> parents = {}) {
  return Plain<Command>(kWithDevx, kCreates, CodeOf<Command>(), {}, parents);
}

template <class Command, class Creator>
constexpr CommandFacts Modifies(Users users, std::string_view number,
                                std::span<const Parent> parents = {}) {
  return Plain<Command>(users, kModifies, CodeOf<Creator>(), FieldAt(Command::kLayout, number),
                        parents);
}

template <class Command, class Creator>
constexpr CommandFacts Queries(Users users, std::string_view number) {
  return Plain<Command>(users, kQueries, CodeOf<Creator>(), FieldAt(Command::kLayout, number));
}

// Linux sends it for a program, when that lets go of the object.
template <class Command, class Creator>
constexpr CommandFacts Destroys(std::string_view number) {
  return Plain<Command>(kNone, kDestroys, CodeOf<Creator>(), FieldAt(Command::kLayout, number));
}

// The object's number is the low 24 bits of the dword at this offset.
constexpr CommandFacts ByName(u16 opcode, std::string_view name, Users users, Role role = kOther,
                              Code creator = 0, u32 offset = 0x08) {
  return {opcode, name, nullptr, nullptr, users, role, creator, {"", offset * 8 + 8, 24, nullptr}};
}

bool LiesInUmem(Bytes input) { return Peek<CreateMkey>(input).mkey_umem_valid(); }
bool Resizes(Bytes input) { return Peek<ModifyCq>(input).op_mod() == kResizeCq; }
bool SharesReceives(Bytes input) {
  return Peek<CreateQp>(input).qpc().rq_type() == ReceiveQueueType::kShared;
}
bool IsXrc(Bytes input) { return Peek<CreateQp>(input).qpc().st() == ServiceType::kXrc; }
bool Hashes(Bytes input) { return Peek<CreateTir>(input).ctx().disp_type() != 0; }
bool IsDirect(Bytes input) { return !Hashes(input); }
bool MissesToTable(Bytes input) {
  return Peek<CreateFlowTable>(input).flow_table_context().table_miss_action() == kMissToTable;
}

// clang-format off
constexpr Parent kOfKey[] = {
    Names<CreateMkey, AllocPd>("mkc.pd"),
    Names<CreateMkey, CreateUmem>("mkey_umem_id", LiesInUmem)};
constexpr Parent kOfCq[] = {
    Names<CreateCq, AllocUar>("cqc.uar_page"),
    Names<CreateCq, CreateUmem>("cqc.dbr_umem_id"),
    Replaceable(Names<CreateCq, CreateUmem>("cq_umem_id"))};
constexpr Parent kOfResizedCq[] = {
    Replaceable(Names<ModifyCq, CreateUmem>("cq_umem_id", Resizes))};
constexpr Parent kOfQp[] = {
    Names<CreateQp, AllocPd>("qpc.pd"),
    Names<CreateQp, AllocUar>("qpc.uar_page"),
    Names<CreateQp, CreateCq>("qpc.cqn_snd"),
    Names<CreateQp, CreateCq>("qpc.cqn_rcv"),
    Names<CreateQp, CreateRmp>("qpc.srqn_rmpn_xrqn", SharesReceives),
    Names<CreateQp, CreateXrq>("qpc.srqn_rmpn_xrqn", SharesReceives),
    Names<CreateQp, AllocXrcd>("qpc.xrcd", IsXrc),
    Names<CreateQp, CreateUmem>("wq_umem_id"),
    Names<CreateQp, CreateUmem>("qpc.dbr_umem_id")};
constexpr Parent kOfMembership[] = {
    Names<AttachToMcg, CreateQp>("qpn")};
constexpr Parent kOfDct[] = {
    Names<CreateDct, AllocPd>("dctc.pd"),
    Names<CreateDct, CreateCq>("dctc.cqn"),
    Names<CreateDct, CreateRmp>("dctc.srqn_xrqn")};
constexpr Parent kOfRmp[] = {
    Names<CreateRmp, AllocPd>("ctx.wq.pd"),
    Names<CreateRmp, CreateUmem>("ctx.wq.wq_umem_id"),
    Names<CreateRmp, CreateUmem>("ctx.wq.dbr_umem_id")};
constexpr Parent kOfXrcSrq[] = {
    Names<CreateXrcSrq, AllocPd>("ctx.pd"),
    Names<CreateXrcSrq, AllocXrcd>("ctx.xrcd"),
    Names<CreateXrcSrq, CreateCq>("ctx.cqn"),
    Names<CreateXrcSrq, CreateUmem>("xrc_srq_umem_id"),
    Names<CreateXrcSrq, CreateUmem>("ctx.dbr_umem_id")};
constexpr Parent kOfXrq[] = {
    Names<CreateXrq, AllocPd>("ctx.wq.pd"),
    Names<CreateXrq, CreateCq>("ctx.cqn"),
    Names<CreateXrq, CreateUmem>("ctx.wq.wq_umem_id"),
    Names<CreateXrq, CreateUmem>("ctx.wq.dbr_umem_id")};
constexpr Parent kOfPsv[] = {
    Names<CreatePsv, AllocPd>("pd")};
constexpr Parent kOfDek[] = {
    Names<CreateDek, AllocPd>("pd")};
constexpr Parent kOfElement[] = {
    Names<CreateSchedElem, CreateSchedElem>("scheduling_context.parent_element_id")};
constexpr Parent kOfSq[] = {
    Names<CreateSq, AllocPd>("ctx.wq.pd"),
    Names<CreateSq, CreateUmem>("ctx.wq.wq_umem_id"),
    Names<CreateSq, CreateUmem>("ctx.wq.dbr_umem_id"),
    Names<CreateSq, AllocUar>("ctx.wq.uar_page"),
    Names<CreateSq, CreateCq>("ctx.cqn"),
    Names<CreateSq, CreateTis>("ctx.tis_num_0")};
constexpr Parent kOfRq[] = {
    Names<CreateRq, AllocPd>("ctx.wq.pd"),
    Names<CreateRq, CreateUmem>("ctx.wq.wq_umem_id"),
    Names<CreateRq, CreateUmem>("ctx.wq.dbr_umem_id"),
    Names<CreateRq, CreateCq>("ctx.cqn")};
constexpr Parent kOfTis[] = {
    Names<CreateTis, AllocTransportDomain>("ctx.transport_domain")};
constexpr Parent kOfTir[] = {
    Names<CreateTir, AllocTransportDomain>("ctx.transport_domain"),
    Names<CreateTir, CreateRq>("ctx.inline_rqn", IsDirect),
    Names<CreateTir, CreateRqt>("ctx.indirect_table", Hashes)};
constexpr Parent kOfFlowTable[] = {
    Replaceable(Names<CreateFlowTable, CreateFlowTable>("flow_table_context.table_miss_id",
                                                        MissesToTable))};
constexpr Parent kOfFlowGroup[] = {
    Names<CreateFlowGroup, CreateFlowTable>("table_id")};
constexpr Parent kOfFlowEntry[] = {
    Names<SetFlowTableEntry, CreateFlowGroup>("flow_context.group_id")};
constexpr Parent kOfMeter[] = {
    Names<CreateFlowMeter, CreateFlowTable>("meter.destination_table_id")};
constexpr Parent kOfSampler[] = {
    Names<CreateSampler, CreateFlowTable>("sampler.sample_table_id"),
    Names<CreateSampler, CreateFlowTable>("sampler.default_table_id")};

constexpr CommandFacts kTable[] = {
    // Start-up, the port and memory.
    Plain<QueryHcaCap>(kAll),
    Plain<QueryHcaVportContext>(kAll),
    Plain<Nop>(kWithDevx),
    Plain<QueryAdapter>(kWithDevx),
    Plain<QueryIssi>(kWithDevx),
    Plain<QueryLag>(kWithDevx),
    Plain<QueryVportState>(kWithDevx),
    Plain<QueryNicVportContext>(kWithDevx),
    Plain<QueryRoceAddress>(kWithDevx),
    Plain<QueryVportCounter>(kWithDevx),
    Plain<QueryVnicEnv>(kWithDevx),
    Plain<InitHca>(kNone),
    Plain<TeardownHca>(kNone),
    Plain<EnableHca>(kNone),
    Plain<DisableHca>(kNone),
    Plain<QueryPages>(kNone),
    Plain<ManagePages>(kNone),
    Plain<SetHcaCap>(kNone),
    Plain<SetIssi>(kNone),
    Plain<QuerySpecialContexts>(kNone),
    Plain<PageFaultResume>(kNone),
    Plain<AllocMemic>(kNone),
    Plain<DeallocMemic>(kNone),
    Plain<ModifyMemic>(kNone),
    Plain<AccessRegister>(kNone),
    Plain<MadIfc>(kNone),
    Plain<ModifyNicVportContext>(kNone),
    Plain<SetRoceAddress>(kNone),
    Plain<SetPpRateLimit>(kNone),
    Plain<ModifyHcaVportContext>(kNone),
    Plain<QueryHcaVportGid>(kNone),
    Plain<QueryHcaVportPkey>(kNone),
    Plain<CreateLag>(kNone),
    Plain<ModifyLag>(kNone),
    Plain<DestroyLag>(kNone),
    Plain<CreateVportLag>(kNone),
    Plain<DestroyVportLag>(kNone),
    Plain<QueryEswVportContext>(kAll),
    Plain<ModifyEswVportContext>(kNone),
    Plain<QueryCongStatus>(kWithDevx),
    Plain<QueryCongParams>(kWithDevx),
    Plain<QueryCongStatistics>(kWithDevx),
    Plain<ModifyCongStatus>(kNone),
    Plain<ModifyCongParams>(kNone),

    Creates<AllocPd>(kWithDevx, "pd"),
    Destroys<DeallocPd, AllocPd>("pd"),

    Creates<AllocUar>(kNone, "uar"),
    Destroys<DeallocUar, AllocUar>("uar"),

    Creates<AllocXrcd>(kWithDevx, "xrcd"),
    Destroys<DeallocXrcd, AllocXrcd>("xrcd"),

    Creates<CreateUctx>(kNone, "uid"),
    Destroys<DestroyUctx, CreateUctx>("target_uid"),

    Creates<CreateUmem>(kNone, "umem_id"),
    Destroys<DestroyUmem, CreateUmem>("umem_id"),

    Creates<AllocQCounter>(kWithDevx, "counter_set_id"),
    Queries<QueryQCounter, AllocQCounter>(kWithDevx, "counter_set_id"),
    Destroys<DeallocQCounter, AllocQCounter>("counter_set_id"),

    Creates<CreateMkey>(kWithDevx, "mkey_index", kOfKey),
    Queries<QueryMkey, CreateMkey>(kWithDevx, "mkey_index"),
    Destroys<DestroyMkey, CreateMkey>("mkey_index"),

    Creates<CreateEq>(kNone, "eq_number"),
    Queries<QueryEq, CreateEq>(kNone, "eq_number"),
    Destroys<DestroyEq, CreateEq>("eq_number"),

    Creates<CreateCq>(kWithDevx, "cqn", kOfCq),
    Modifies<ModifyCq, CreateCq>(kWithDevx, "cqn", kOfResizedCq),
    Queries<QueryCq, CreateCq>(kWithDevx, "cqn"),
    Destroys<DestroyCq, CreateCq>("cqn"),

    Creates<CreateQp>(kWithDevx, "qpn", kOfQp),
    Modifies<Rst2InitQp, CreateQp>(kWithDevx, "qpn"),
    Modifies<Init2InitQp, CreateQp>(kWithDevx, "qpn"),
    Modifies<Init2RtrQp, CreateQp>(kWithDevx, "qpn"),
    Modifies<Rtr2RtsQp, CreateQp>(kWithDevx, "qpn"),
    Modifies<Rts2RtsQp, CreateQp>(kWithDevx, "qpn"),
    Modifies<SqErr2RtsQp, CreateQp>(kWithDevx, "qpn"),
    Modifies<Sqd2RtsQp, CreateQp>(kNone, "qpn"),
    Modifies<QpToError, CreateQp>(kWithDevx, "qpn"),
    Modifies<QpToReset, CreateQp>(kWithDevx, "qpn"),
    Queries<QueryQp, CreateQp>(kWithDevx, "qpn"),
    Destroys<DestroyQp, CreateQp>("qpn"),

    Among(Meaning::kQueue, Creates<CreateReservedQpn>(kWithDevx, "reserved_qpn")),
    Destroys<DestroyReservedQpn, CreateReservedQpn>("reserved_qpn"),
    Creates<CreateAvQpMapping>(kWithDevx, "mapping_id"),
    Destroys<DestroyAvQpMapping, CreateAvQpMapping>("mapping_id"),

    Among(Meaning::kQueue, Creates<CreateDct>(kWithDevx, "dctn", kOfDct)),
    Modifies<ArmDct, CreateDct>(kWithDevx, "dctn"),
    Modifies<DrainDct, CreateDct>(kNone, "dctn"),
    Queries<QueryDct, CreateDct>(kWithDevx, "dctn"),
    Destroys<DestroyDct, CreateDct>("dctn"),

    Creates<CreateRmp>(kWithDevx, "rmpn", kOfRmp),
    Modifies<ModifyRmp, CreateRmp>(kWithDevx, "rmpn"),
    Queries<QueryRmp, CreateRmp>(kWithDevx, "rmpn"),
    Destroys<DestroyRmp, CreateRmp>("rmpn"),

    Among(Meaning::kSrq, Creates<CreateXrcSrq>(kWithDevx, "xrc_srqn", kOfXrcSrq)),
    Modifies<ArmXrcSrq, CreateXrcSrq>(kWithDevx, "xrc_srqn"),
    Queries<QueryXrcSrq, CreateXrcSrq>(kWithDevx, "xrc_srqn"),
    Destroys<DestroyXrcSrq, CreateXrcSrq>("xrc_srqn"),
    Among(Meaning::kSrq, Creates<CreateXrq>(kWithDevx, "xrqn", kOfXrq)),
    Modifies<ArmXrq, CreateXrq>(kWithDevx, "xrqn"),
    Modifies<ArmRq, CreateRq>(kWithDevx, "srq_number"),
    Queries<QueryXrq, CreateXrq>(kWithDevx, "xrqn"),
    Destroys<DestroyXrq, CreateXrq>("xrqn"),

    Creates<CreatePsv>(kWithDevx, "psv0_index", kOfPsv),
    Destroys<DestroyPsv, CreatePsv>("psvn"),
    Creates<CreateDek>(kWithDevx, "dek_id", kOfDek),
    Queries<QueryDek, CreateDek>(kWithDevx, "dek_id"),
    Destroys<DestroyDek, CreateDek>("dek_id"),
    Creates<CreateCryptoLogin>(kWithDevx, "login_id"),
    Queries<QueryCryptoLogin, CreateCryptoLogin>(kWithDevx, "login_id"),
    Destroys<DestroyCryptoLogin, CreateCryptoLogin>("login_id"),

    Creates<CreateSchedElem>(kWithDevx, "element_id", kOfElement),
    Modifies<ModifySchedElem, CreateSchedElem>(kWithDevx, "element_id"),
    Destroys<DestroySchedElem, CreateSchedElem>("element_id"),
    Creates<CreateSchedulingElement>(kWithDevx, "scheduling_element_id"),
    Modifies<ModifySchedulingElement, CreateSchedulingElement>(kWithDevx, "scheduling_element_id"),
    Destroys<DestroySchedulingElement, CreateSchedulingElement>("scheduling_element_id"),

    Creates<AllocTransportDomain>(kWithDevx, "transport_domain"),
    Destroys<DeallocTransportDomain, AllocTransportDomain>("transport_domain"),

    Creates<CreateTis>(kWithDevx, "tisn", kOfTis),
    Modifies<ModifyTis, CreateTis>(kWithDevx, "tisn"),
    Queries<QueryTis, CreateTis>(kWithDevx, "tisn"),
    Destroys<DestroyTis, CreateTis>("tisn"),

    Among(Meaning::kQueue, Creates<CreateSq>(kWithDevx, "sqn", kOfSq)),
    Modifies<ModifySq, CreateSq>(kWithDevx, "sqn"),
    Queries<QuerySq, CreateSq>(kWithDevx, "sqn"),
    Destroys<DestroySq, CreateSq>("sqn"),

    Among(Meaning::kQueue, Creates<CreateRq>(kWithDevx, "rqn", kOfRq)),
    Modifies<ModifyRq, CreateRq>(kWithDevx, "rqn"),
    Queries<QueryRq, CreateRq>(kWithDevx, "rqn"),
    Destroys<DestroyRq, CreateRq>("rqn"),

    Creates<CreateRqt>(kWithDevx, "rqtn"),
    Modifies<ModifyRqt, CreateRqt>(kWithDevx, "rqtn"),
    Destroys<DestroyRqt, CreateRqt>("rqtn"),
    ByName(0x919, "QUERY_RQT", kWithDevx, kQueries, CreateRqt::kOpcode),

    Creates<CreateTir>(kWithDevx, "tirn", kOfTir),
    Modifies<ModifyTir, CreateTir>(kWithDevx, "tirn"),
    Queries<QueryTir, CreateTir>(kWithDevx, "tirn"),
    Destroys<DestroyTir, CreateTir>("tirn"),

    Creates<AllocFlowCounter>(kWithDevx, "flow_counter_id"),
    Queries<QueryFlowCounter, AllocFlowCounter>(kWithDevx, "flow_counter_id"),
    Destroys<DeallocFlowCounter, AllocFlowCounter>("flow_counter_id"),

    Creates<AllocModifyHeaderContext>(kWithDevx, "modify_header_id"),
    Destroys<DeallocModifyHeaderContext, AllocModifyHeaderContext>("modify_header_id"),

    Creates<AllocPacketReformatContext>(kWithDevx, "packet_reformat_id"),
    Destroys<DeallocPacketReformatContext, AllocPacketReformatContext>("packet_reformat_id"),

    Creates<CreateFlowMeter>(kWithDevx, "flow_meter_id", kOfMeter),
    Modifies<ModifyFlowMeter, CreateFlowMeter>(kWithDevx, "flow_meter_id"),
    Queries<QueryFlowMeter, CreateFlowMeter>(kWithDevx, "flow_meter_id"),
    Destroys<DestroyFlowMeter, CreateFlowMeter>("flow_meter_id"),

    Creates<CreateSampler>(kWithDevx, "sampler_id", kOfSampler),
    Queries<QuerySampler, CreateSampler>(kWithDevx, "sampler_id"),
    Destroys<DestroySampler, CreateSampler>("sampler_id"),

    Creates<CreateSwIcm>(kWithDevx, "sw_icm_id"),
    Destroys<DestroySwIcm, CreateSwIcm>("sw_icm_id"),
    Plain<SyncSteering>(kWithDevx),

    Creates<CreateFlowTable>(kWithDevx, "table_id", kOfFlowTable),
    Modifies<ModifyFlowTable, CreateFlowTable>(kWithDevx, "table_id", kOfFlowTable),
    Queries<QueryFlowTable, CreateFlowTable>(kWithDevx, "table_id"),
    Destroys<DestroyFlowTable, CreateFlowTable>("table_id"),
    Plain<SetFlowTableRoot>(kNone),

    Creates<CreateFlowGroup>(kWithDevx, "group_id", kOfFlowGroup),
    ByName(0x935, "QUERY_FLOW_GROUP", kWithDevx, kQueries, CreateFlowGroup::kOpcode, 0x18),
    Destroys<DestroyFlowGroup, CreateFlowGroup>("group_id"),

    // Each is known by fields of the command that has made it.
    CreatesUnnumbered<SetFlowTableEntry>(kOfFlowEntry),
    Destroys<DeleteFlowTableEntry, SetFlowTableEntry>("flow_index"),
    CreatesUnnumbered<AddVxlanUdpDport>(),
    Destroys<DeleteVxlanUdpDport, AddVxlanUdpDport>("vxlan_udp_port"),
    CreatesUnnumbered<AttachToMcg>(kOfMembership),
    Plain<DetachFromMcg>(kNone),
    CreatesUnnumbered<SetL2TableEntry>(),
    Plain<DeleteL2TableEntry>(kNone),

    // The model lacks these, but programs send them, and a report must name them.
    ByName(0x700, "CREATE_SRQ", kWithDevx, kCreates, 0x700),
    ByName(0x702, "QUERY_SRQ", kWithDevx, kQueries, 0x700),
    ByName(0x72a, "MODIFY_XRQ", kWithDevx, kModifies, 0x717),
    ByName(0x784, "QUERY_SCHEDULING_ELEMENT", kWithDevx, kQueries, 0x782, 0x0c),
    ByName(0xa00, "CREATE_GENERAL_OBJECT", kWithDevx, kCreates, 0xa00),
    ByName(0xa01, "MODIFY_GENERAL_OBJECT", kWithDevx, kModifies, 0xa00),
    ByName(0xa02, "QUERY_GENERAL_OBJECT", kWithDevx, kQueries, 0xa00),
    ByName(0xa03, "DESTROY_GENERAL_OBJECT", kNone),
    ByName(0x740, "QUERY_ESW_FUNCTIONS", kAll),
    ByName(0x80a, "GET_DROPPED_PACKET_LOG", kWithDevx),
};
// clang-format on

const CommandFacts* DestroyerOf(Code creator) {
  const auto* found = std::ranges::find_if(kTable, [&](const CommandFacts& each) {
    return each.role == kDestroys && each.creator == creator;
  });
  return found != std::end(kTable) ? found : nullptr;
}

}  // namespace

std::span<const CommandFacts> BuiltInCommands() { return kTable; }
std::span<const CommandFacts> CommandTable() { return Catalogue::Current().commands; }

Code CodeOf(Bytes input) {
  const auto header = Peek<CommandHeader>(input);
  const bool is_general =
      header.opcode() >= kCreateGeneralObject && header.opcode() <= kDestroyGeneralObject;
  return (is_general ? Code{header.op_mod()} << 16 : 0) | header.opcode();
}

const CommandFacts* FactsOf(Code code) {
  const auto table = CommandTable();
  const auto found = std::ranges::find(table, code, &CommandFacts::code);
  return found != table.end() ? &*found : nullptr;
}

const CommandFacts* FactsOf(Bytes input) {
  const CommandFacts* exact = FactsOf(CodeOf(input));
  return exact != nullptr ? exact : FactsOf(Peek<CommandHeader>(input).opcode());
}

std::string NameOf(Bytes input) {
  const CommandFacts* facts = FactsOf(input);
  return facts != nullptr ? std::string(facts->name)
                          : CommandName(Peek<CommandHeader>(input).opcode());
}

const Layout& InputLayoutOf(Bytes input) {
  const CommandFacts* facts = FactsOf(input);
  return facts != nullptr && facts->input != nullptr ? *facts->input : CommandHeader::kLayout;
}

const Layout& OutputLayoutOf(Bytes input) {
  const CommandFacts* facts = FactsOf(input);
  return facts != nullptr && facts->output != nullptr ? *facts->output : ReplyHeader::kLayout;
}

std::optional<u32> NumberIn(const Field& field, Bytes bytes) {
  if (field.first_bit + field.width > bytes.size() * 8) return std::nullopt;
  return ValueOf(field, bytes);
}

u32 CreatedNumber(Bytes input, Bytes output) {
  return NumberIn(FactsOf(input)->number, output).value_or(0);
}

bool IsSecret(const Field& field) { return field.name == "key_material"; }

void ConcealSecrets(MutableBytes input) {
  for (const Field& field : InputLayoutOf(input).fields) {
    if (!IsSecret(field)) continue;
    const size_t start = std::min<size_t>(field.first_bit / 8, input.size());
    const MutableBytes secret =
        input.subspan(start, std::min<size_t>(field.width / 8, input.size() - start));
    std::iota(secret.begin(), secret.end(), 0);
  }
}

bool HasDestruction(Bytes input) {
  const auto header = Peek<CommandHeader>(input);
  const bool changes_entry =
      header.opcode() == SetFlowTableEntry::kOpcode && header.op_mod() != kNewEntry;
  return !changes_entry && DestroyerOf(CodeOf(input)) != nullptr;
}

std::vector<u8> DestructionOf(Bytes input, Bytes output) {
  const CommandFacts& creator = *FactsOf(input);
  const CommandFacts& destroyer = *DestroyerOf(creator.code);
  std::vector<u8> command(destroyer.input->size);
  for (const Field& field : destroyer.input->fields) {
    const auto same = std::ranges::find(creator.input->fields, field.name, &Field::name);
    if (same != creator.input->fields.end())
      SetValue(field, command, NumberIn(*same, input).value_or(0));
  }
  Poke(command, Peek<CommandHeader>(command)
                    .set_opcode(destroyer.opcode())
                    .set_op_mod(destroyer.object_type()));
  if (creator.number.width != 0) SetValue(destroyer.number, command, CreatedNumber(input, output));
  return command;
}

}  // namespace wick::fw::internal
