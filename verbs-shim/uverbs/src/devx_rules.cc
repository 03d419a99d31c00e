#include "devx_rules.h"

#include "wick/fw/decode.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/flow_actions.h"
#include "wick/fw/tags.h"
#include "wick/internal/firmware_cmds/command_table.h"

namespace wick::shim::devx {
namespace {

using fw::internal::CommandFacts;
using Role = CommandFacts::Role;

// Null unless a program may send the command, and it has this role.
const CommandFacts* Allowed(Role role, Bytes input) {
  const CommandFacts* facts = fw::internal::FactsOf(input);
  // The upper half of the second word would send the command on to another function.
  const bool is_tunnelled = role != Role::kOther && (input[4] != 0 || input[5] != 0);
  const bool is_allowed = facts != nullptr && facts->users != CommandFacts::Users::kNone;
  return is_allowed && facts->role == role && !is_tunnelled ? facts : nullptr;
}

ObjectId SubjectOf(Role role, Bytes input) {
  const CommandFacts* facts = Allowed(role, input);
  const auto number =
      facts != nullptr ? fw::internal::NumberIn(facts->number, input) : std::nullopt;
  if (!number) return {};
  // A general object's type is part of its name, whether or not the table knows that type.
  const fw::internal::Code type = fw::internal::CodeOf(input) & ~fw::internal::Code{UINT16_MAX};
  return {facts->creator | type, *number};
}

std::vector<ObjectId> ParentsIn(Bytes input, bool replaceable) {
  const CommandFacts* facts = fw::internal::FactsOf(input);
  if (facts == nullptr) return {};
  std::vector<ObjectId> named;
  for (const fw::internal::Parent& parent : facts->parents) {
    if (parent.is_replaceable != replaceable) continue;
    if (parent.is_named != nullptr && !parent.is_named(input)) continue;
    named.push_back({parent.creator, fw::internal::NumberIn(parent.number, input).value_or(0)});
  }
  return named;
}

template <class Command, class Change>
void Edit(MutableBytes input, Change change) {
  if (OpcodeOf(input) != Command::kOpcode) return;
  auto command = Peek<Command>(input);
  change(command);
  std::memcpy(input.data(), &command, std::min(input.size(), sizeof(command)));
}

std::vector<ObjectId> QueuesOfTable(Bytes input) {
  using namespace fw;
  const size_t count = Peek<CreateRqt>(input).rqt_context().rqt_actual_size();
  const size_t end = std::min(input.size(), sizeof(CreateRqt) + count * sizeof(u32));
  std::vector<ObjectId> queues;
  for (size_t at = sizeof(CreateRqt); at + sizeof(u32) <= end; at += sizeof(u32)) {
    queues.push_back({CreateRq::kOpcode, Be32(Load<u32>(&input[at]))});
  }
  return queues;
}

// All that a flow entry names but its group.
std::vector<ObjectId> TargetsOfEntry(Bytes input) {
  using namespace fw;
  const FlowContext context = Peek<SetFlowTableEntry>(input).flow_context();
  std::vector<ObjectId> named = {
      {AllocModifyHeaderContext::kOpcode,
       (context.action() & flow_action::kRewrite) != 0 ? context.modify_header_id() : 0},
      {AllocPacketReformatContext::kOpcode,
       (context.action() & flow_action::kReformat) != 0 ? context.packet_reformat_id() : 0}};
  const size_t destinations = context.destination_list_size();
  for (size_t i = 0, at = sizeof(SetFlowTableEntry);
       i < destinations + context.flow_counter_list_size() && at + sizeof(u64) <= input.size();
       ++i, at += sizeof(u64)) {
    const auto item = Load<FlowDestination>(&input[at]);
    const DestinationType type = item.destination_type();
    named.push_back({i >= destinations                   ? AllocFlowCounter::kOpcode
                     : type == DestinationType::kTir     ? CreateTir::kOpcode
                     : type == DestinationType::kSampler ? fw::internal::CodeOf<CreateSampler>()
                                                         : CreateFlowTable::kOpcode,
                     item.destination_id()});
  }
  return named;
}

// One command both makes a flow entry and changes it.
bool ChangesEntry(Bytes input) {
  return OpcodeOf(input) == fw::SetFlowTableEntry::kOpcode &&
         Peek<fw::CommandHeader>(input).op_mod() != fw::kNewEntry;
}

}  // namespace

bool IsOpenToAll(Bytes input) {
  const CommandFacts* facts = Allowed(Role::kOther, input);
  return facts != nullptr && facts->users == CommandFacts::Users::kAll;
}

bool IsGeneral(Bytes input) {
  // Linux leaves this range to the firmware.
  constexpr uint16_t kFirstUnchecked = 0xb00, kEndOfUnchecked = 0xd00;
  const uint16_t opcode = OpcodeOf(input);
  return Allowed(Role::kOther, input) != nullptr ||
         (opcode >= kFirstUnchecked && opcode < kEndOfUnchecked);
}

bool Creates(Bytes input) {
  return Allowed(Role::kCreates, input) != nullptr && !ChangesEntry(input);
}

ObjectId ModifiedBy(Bytes input) {
  if (!ChangesEntry(input) || Allowed(Role::kCreates, input) == nullptr) {
    return SubjectOf(Role::kModifies, input);
  }
  return {fw::SetFlowTableEntry::kOpcode, Peek<fw::SetFlowTableEntry>(input).flow_index()};
}

ObjectId QueriedBy(Bytes input) { return SubjectOf(Role::kQueries, input); }

std::vector<ObjectId> NamedBy(Bytes input) { return ParentsIn(input, /*replaceable=*/false); }

std::vector<ObjectId> ReplaceableIn(Bytes input) {
  const uint16_t opcode = OpcodeOf(input);
  if (opcode == fw::SetFlowTableEntry::kOpcode) return TargetsOfEntry(input);
  const bool lists_queues =
      opcode == fw::CreateRqt::kOpcode ||
      (opcode == fw::ModifyRqt::kOpcode && Peek<fw::ModifyRqt>(input).select_list());
  return lists_queues ? QueuesOfTable(input) : ParentsIn(input, /*replaceable=*/true);
}

void Confine(MutableBytes input, uint16_t uid) {
  using namespace fw;
  Store(input.data(), Peek<CommandHeader>(input).set_uid(uid));
  Edit<CreateMkey>(input, [&](CreateMkey& in) {
    Require(input.size() >= kLeastCommandBytes + sizeof(MkeyContext),
            "the input ends before its key context does");
    // An indirect key holds other keys, and no address.
    const AccessMode mode = ModeOf(in.mkc());
    if (mode != AccessMode::kKlm && mode != AccessMode::kKsm) in.set_mkey_umem_valid(true);
  });
  Edit<CreateCq>(input, [](CreateCq& in) {
    in.set_cq_umem_valid(true).set_cqc(in.cqc().set_dbr_umem_valid(true));
  });
  Edit<ModifyCq>(input, [](ModifyCq& in) { in.set_cq_umem_valid(true); });
  Edit<CreateQp>(input, [](CreateQp& in) {
    in.set_wq_umem_valid(true).set_qpc(in.qpc().set_dbr_umem_valid(true));
  });
  const auto confine_ring = [](auto& in) {
    in.set_ctx(in.ctx().set_wq(in.ctx().wq().set_wq_umem_valid(true).set_dbr_umem_valid(true)));
  };
  Edit<CreateRmp>(input, confine_ring);
  Edit<CreateXrq>(input, confine_ring);
  Edit<CreateSq>(input, confine_ring);
  Edit<CreateRq>(input, confine_ring);
  Edit<CreateXrcSrq>(input, [](CreateXrcSrq& in) {
    in.set_xrc_srq_umem_valid(true).set_ctx(in.ctx().set_dbr_umem_valid(true));
  });
}

}  // namespace wick::shim::devx
