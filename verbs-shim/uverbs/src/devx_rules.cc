#include "devx_rules.h"

#include "absl/strings/str_split.h"
#include "wick/fw/decode.h"
#include "wick/fw/ethernet.h"

namespace wick::shim::devx {
namespace {

// Lists are of commands' names, with spaces between.
struct Family {
  absl::string_view create, modify{}, query{};
  uint32_t number_offset = 0x08;  // In a command that modifies or queries.
};

constexpr Family kFamilies[] = {
    {"ALLOC_PD"},
    {"ALLOC_XRCD"},
    {"ALLOC_Q_COUNTER", "", "QUERY_Q_COUNTER", 0x1c},
    {"CREATE_MKEY", "", "QUERY_MKEY"},
    {"CREATE_PSV"},
    {"CREATE_CQ", "MODIFY_CQ", "QUERY_CQ"},
    {"CREATE_QP",
     "RST2INIT_QP INIT2INIT_QP INIT2RTR_QP RTR2RTS_QP RTS2RTS_QP SQERR2RTS_QP 2ERR_QP 2RST_QP",
     "QUERY_QP"},
    {"ATTACH_TO_MCG"},
    {"CREATE_DCT", "ARM_DCT_FOR_KEY_VIOLATION", "QUERY_DCT"},
    {"CREATE_RMP", "MODIFY_RMP", "QUERY_RMP"},
    {"CREATE_SRQ", "", "QUERY_SRQ"},
    {"CREATE_XRC_SRQ", "ARM_XRC_SRQ", "QUERY_XRC_SRQ"},
    {"CREATE_XRQ", "ARM_XRQ MODIFY_XRQ", "QUERY_XRQ"},
    {"ALLOC_TRANSPORT_DOMAIN"},
    {"CREATE_SQ", "MODIFY_SQ", "QUERY_SQ"},
    {"CREATE_RQ", "MODIFY_RQ ARM_RQ", "QUERY_RQ"},
    {"CREATE_RQT", "MODIFY_RQT", "QUERY_RQT"},
    {"CREATE_TIR", "MODIFY_TIR", "QUERY_TIR"},
    {"CREATE_TIS", "MODIFY_TIS", "QUERY_TIS"},
    {"CREATE_FLOW_TABLE", "MODIFY_FLOW_TABLE", "QUERY_FLOW_TABLE", 0x14},
    {"CREATE_FLOW_GROUP", "", "QUERY_FLOW_GROUP", 0x18},
    {"SET_FLOW_TABLE_ENTRY"},
    {"ALLOC_FLOW_COUNTER", "", "QUERY_FLOW_COUNTER", 0x1c},
    {"ALLOC_PACKET_REFORMAT_CONTEXT"},
    {"ALLOC_MODIFY_HEADER_CONTEXT"},
    {"ADD_VXLAN_UDP_DPORT"},
    {"SET_L2_TABLE_ENTRY"},
    {"CREATE_SCHEDULING_ELEMENT", "MODIFY_SCHEDULING_ELEMENT", "QUERY_SCHEDULING_ELEMENT", 0x0c},
    {"CREATE_GENERAL_OBJECT", "MODIFY_GENERAL_OBJECT", "QUERY_GENERAL_OBJECT"},
};

constexpr absl::string_view kOpenToAll =
    "QUERY_HCA_CAP QUERY_HCA_VPORT_CONTEXT QUERY_ESW_VPORT_CONTEXT QUERY_ESW_FUNCTIONS";
constexpr absl::string_view kOtherGeneral =
    "NOP QUERY_ADAPTER QUERY_ISSI QUERY_LAG QUERY_VPORT_STATE QUERY_NIC_VPORT_CONTEXT "
    "QUERY_ROCE_ADDRESS QUERY_VPORT_COUNTER QUERY_VNIC_ENV GET_DROPPED_PACKET_LOG "
    "QUERY_CONG_STATUS QUERY_CONG_PARAMS QUERY_CONG_STATISTICS";

bool IsListed(absl::string_view list, Bytes input) {
  const std::vector<absl::string_view> names = absl::StrSplit(list, ' ');
  return std::ranges::count(names, fw::CommandName(OpcodeOf(input))) != 0;
}

const Family* FindFamily(absl::string_view Family::*list, Bytes input) {
  const auto* found = std::ranges::find_if(
      kFamilies, [&](const Family& family) { return IsListed(family.*list, input); });
  // The upper half of the second word would send the command on to another function.
  const bool is_tunnelled = input[4] != 0 || input[5] != 0;
  return found == std::end(kFamilies) || is_tunnelled ? nullptr : found;
}

ObjectId SubjectOf(absl::string_view Family::*list, Bytes input) {
  const Family* family = FindFamily(list, input);
  if (family == nullptr || input.size() < family->number_offset + sizeof(uint32_t)) return {};
  return {fw::FindOpcode({family->create.data(), family->create.size()}).value_or(0),
          fw::Be32(fw::Load<uint32_t>(&input[family->number_offset])) & 0xffffff};
}

template <class Command, class Change>
void Edit(MutableBytes input, Change change) {
  if (OpcodeOf(input) != Command::kOpcode) return;
  auto command = Peek<Command>(input);
  change(command);
  std::memcpy(input.data(), &command, std::min(input.size(), sizeof(command)));
}

template <class Create>
ObjectId Id(uint32_t number) {
  return {Create::kOpcode, number};
}

std::vector<ObjectId> QueuesOfTable(Bytes input) {
  using namespace fw;
  const size_t count = Peek<CreateRqt>(input).rqt_context().rqt_actual_size();
  const size_t end = std::min(input.size(), sizeof(CreateRqt) + count * sizeof(u32));
  std::vector<ObjectId> queues;
  for (size_t at = sizeof(CreateRqt); at + sizeof(u32) <= end; at += sizeof(u32)) {
    queues.push_back(Id<CreateRq>(Be32(Load<u32>(&input[at]))));
  }
  return queues;
}

}  // namespace

bool IsOpenToAll(Bytes input) { return IsListed(kOpenToAll, input); }

bool IsGeneral(Bytes input) {
  // Linux leaves this range to the firmware.
  constexpr uint16_t kFirstUnchecked = 0xb00, kEndOfUnchecked = 0xd00;
  const uint16_t opcode = OpcodeOf(input);
  return IsOpenToAll(input) || IsListed(kOtherGeneral, input) ||
         (opcode >= kFirstUnchecked && opcode < kEndOfUnchecked);
}

bool Creates(Bytes input) { return FindFamily(&Family::create, input) != nullptr; }

ObjectId ModifiedBy(Bytes input) { return SubjectOf(&Family::modify, input); }

ObjectId QueriedBy(Bytes input) { return SubjectOf(&Family::query, input); }

std::vector<ObjectId> NamedBy(Bytes input) {
  using namespace fw;
  switch (OpcodeOf(input)) {
    case CreateMkey::kOpcode: {
      const auto in = Peek<CreateMkey>(input);
      return {Id<AllocPd>(in.mkc().pd()),
              in.mkey_umem_valid() ? Id<CreateUmem>(in.mkey_umem_id()) : ObjectId{}};
    }
    case CreateCq::kOpcode: {
      const CqContext cq = Peek<CreateCq>(input).cqc();
      return {Id<AllocUar>(cq.uar_page()), Id<CreateUmem>(cq.dbr_umem_id())};
    }
    case CreateQp::kOpcode: {
      const auto in = Peek<CreateQp>(input);
      const QpContext qp = in.qpc();
      const bool shares = qp.rq_type() == ReceiveQueueType::kShared;
      return {Id<AllocPd>(qp.pd()),
              Id<AllocUar>(qp.uar_page()),
              Id<CreateCq>(qp.cqn_snd()),
              Id<CreateCq>(qp.cqn_rcv()),
              shares ? Id<CreateRmp>(qp.srqn_rmpn_xrqn()) : ObjectId{},
              qp.st() == ServiceType::kXrc ? Id<AllocXrcd>(qp.xrcd()) : ObjectId{},
              Id<CreateUmem>(in.wq_umem_id()),
              Id<CreateUmem>(qp.dbr_umem_id())};
    }
    case AttachToMcg::kOpcode: return {Id<CreateQp>(Peek<AttachToMcg>(input).qpn())};
    case CreateDct::kOpcode: {
      const DctContext target = Peek<CreateDct>(input).dctc();
      return {Id<AllocPd>(target.pd()), Id<CreateCq>(target.cqn()),
              Id<CreateRmp>(target.srqn_xrqn())};
    }
    case CreateRmp::kOpcode: {
      const WorkQueueContext queue = Peek<CreateRmp>(input).ctx().wq();
      return {Id<AllocPd>(queue.pd()), Id<CreateUmem>(queue.wq_umem_id()),
              Id<CreateUmem>(queue.dbr_umem_id())};
    }
    case CreateSq::kOpcode: {
      const SqContext queue = Peek<CreateSq>(input).ctx();
      return {Id<AllocPd>(queue.wq().pd()),
              Id<AllocUar>(queue.wq().uar_page()),
              Id<CreateCq>(queue.cqn()),
              Id<CreateTis>(queue.tis_num_0()),
              Id<CreateUmem>(queue.wq().wq_umem_id()),
              Id<CreateUmem>(queue.wq().dbr_umem_id())};
    }
    case CreateRq::kOpcode: {
      const RqContext queue = Peek<CreateRq>(input).ctx();
      return {Id<AllocPd>(queue.wq().pd()), Id<CreateCq>(queue.cqn()),
              Id<CreateUmem>(queue.wq().wq_umem_id()), Id<CreateUmem>(queue.wq().dbr_umem_id())};
    }
    case CreateTis::kOpcode:
      return {Id<AllocTransportDomain>(Peek<CreateTis>(input).ctx().transport_domain())};
    case CreateTir::kOpcode: {
      const TirContext tir = Peek<CreateTir>(input).ctx();
      return {Id<AllocTransportDomain>(tir.transport_domain()),
              tir.disp_type() == 0 ? Id<CreateRq>(tir.inline_rqn())
                                   : Id<CreateRqt>(tir.indirect_table())};
    }
    case CreateXrcSrq::kOpcode: {
      const auto in = Peek<CreateXrcSrq>(input);
      return {Id<AllocPd>(in.ctx().pd()), Id<AllocXrcd>(in.ctx().xrcd()),
              Id<CreateCq>(in.ctx().cqn()), Id<CreateUmem>(in.xrc_srq_umem_id()),
              Id<CreateUmem>(in.ctx().dbr_umem_id())};
    }
    default: return {};
  }
}

std::vector<ObjectId> ReplaceableIn(Bytes input) {
  using namespace fw;
  switch (OpcodeOf(input)) {
    case CreateCq::kOpcode: return {Id<CreateUmem>(Peek<CreateCq>(input).cq_umem_id())};
    case ModifyCq::kOpcode: {
      const auto in = Peek<ModifyCq>(input);
      if (in.op_mod() != kResizeCq) return {};
      return {Id<CreateUmem>(in.cq_umem_id())};
    }
    case ModifyRqt::kOpcode:
      if (!Peek<ModifyRqt>(input).select_list()) return {};
      [[fallthrough]];
    case CreateRqt::kOpcode: return QueuesOfTable(input);
    default: return {};
  }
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
  Edit<CreateSq>(input, confine_ring);
  Edit<CreateRq>(input, confine_ring);
  Edit<CreateXrcSrq>(input, [](CreateXrcSrq& in) {
    in.set_xrc_srq_umem_valid(true).set_ctx(in.ctx().set_dbr_umem_valid(true));
  });
}

}  // namespace wick::shim::devx
