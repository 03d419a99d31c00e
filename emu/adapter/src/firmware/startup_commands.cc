// Commands of start-up and teardown, and those that make objects with no context.
#include "firmware/chip_registers.h"
#include "firmware/switch_commands.h"
#include "wick/fw/decode.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

constexpr u32 kVendorOui = 0x0002c9;
constexpr u8 kMinLogMaxQp = 9;

void RequirePhase(const Firmware& firmware, Phase phase, const char* rule) {
  Require(firmware.phase == phase, CommandStatus::kBadSystemState, "%s", rule);
}

void RequirePages(const Firmware& firmware, u16 stage) {
  const u32 missing = firmware.pages.Missing(stage);
  Require(missing == 0, CommandStatus::kBadSystemState, "%d of the %s pages have not been given",
          missing, stage == kBootPages ? "boot" : "init");
}

void Enable(Firmware& firmware, const EnableHca& in, EnableHca::Reply&, Call&) {
  if (in.function_id() != 0) return EnableVirtualFunction(firmware, in.function_id());
  RequirePhase(firmware, Phase::kDisabled, "the function is enabled already; reset it");
  firmware.phase = Phase::kEnabled;
}

void Disable(Firmware& firmware, const DisableHca& in, DisableHca::Reply&, Call&) {
  if (in.function_id() != 0) return DisableVirtualFunction(firmware, in.function_id());
  Require(firmware.phase != Phase::kRunning, CommandStatus::kBadSystemState,
          "TEARDOWN_HCA must come first");
  if (const u64 held = firmware.core.counters.firmware_pages) {
    firmware.core.Violation({"DISABLE_HCA"}, "%d pages were not taken back", held);
  }
  firmware.phase = Phase::kDisabled;
  firmware.issi = 0;
  firmware.caps = Capabilities::Default(firmware.core.config);
}

void GetIssi(Firmware& firmware, const QueryIssi&, QueryIssi::Reply& out, Call&) {
  out.set_current_issi(firmware.issi).set_supported_issi_dw0(1 << 1);
}

void ChooseIssi(Firmware& firmware, const SetIssi& in, SetIssi::Reply&, Call&) {
  RequirePhase(firmware, Phase::kEnabled, "it must precede INIT_HCA");
  RequireParameter(in.current_issi() == 1, "only ISSI 1 is offered");
  firmware.issi = 1;
}

void CountPages(Firmware& firmware, const QueryPages& in, QueryPages::Reply& out, Call&) {
  Require(in.op_mod() >= kBootPages && in.op_mod() <= kRuntimePages, CommandStatus::kBadOpcode,
          "op_mod %d is not a stage", in.op_mod());
  Require(firmware.issi == 1, CommandStatus::kBadSystemState, "SET_ISSI must come first");
  if (in.op_mod() != kBootPages) RequirePages(firmware, kBootPages);
  out.set_num_pages(firmware.pages.Missing(in.op_mod()));
}

void MovePages(Firmware& firmware, const ManagePages& in, ManagePages::Reply& out, Call& call) {
  const u16 function = in.function_id();
  FirmwarePages& pages = function != 0 ? PagesOfFunction(firmware, function) : firmware.pages;
  const bool running = function != 0 ? VirtualFunctionOf(firmware, function).is_enabled
                                     : firmware.phase == Phase::kRunning;
  switch (in.op_mod()) {
    case kCannotGivePages: return pages.OnCannotGive();
    case kGivePages:
      pages.Give(call.ListEntries(in.input_num_entries()), running);
      if (function != 0) StartIfSupplied(firmware, function);
      return;
    case kTakePages: {
      Require(call.reply_list.size() / sizeof(u64) >= in.input_num_entries(),
              CommandStatus::kBadOutputLength, "the output has no room for the pages asked for");
      const std::vector<u64> taken = pages.Take(in.input_num_entries(), running);
      for (const u64 page : taken) call.AppendToReply(Be64(page));
      out.set_output_num_entries(taken.size());
      return;
    }
    default: Refuse(CommandStatus::kBadOpcode, "it has no op_mod %d", in.op_mod());
  }
}

void GetCaps(Firmware& firmware, const QueryHcaCap& in, QueryHcaCap::Reply&, Call& call) {
  RequireParameter(!in.other_function(), "the function manages no others");
  const bool current = (in.op_mod() & 1) != 0;
  Capabilities caps = current ? firmware.caps : firmware.maximum;
  // Real firmware settles some values only at INIT_HCA, so a driver must ask again.
  if (current && firmware.core.strict() && firmware.phase != Phase::kRunning) {
    caps.general.set_max_wqe_sz_sq(std::min<u16>(caps.general.max_wqe_sz_sq(), kBlockBytes))
        .set_device_frequency_khz(0);
  }
  const Bytes page = caps.Page(static_cast<CapabilityType>(in.op_mod() >> 1));
  Require(call.reply_list.size() >= page.size(), CommandStatus::kBadOutputLength,
          "the output has no room for the whole reply");
  std::ranges::copy(page, call.reply_list.begin());
  bool is_advertised = !page.empty();
  for (const Profile::OwnBits& own : firmware.core.config.options.profile.own_bits) {
    if (own.page != in.op_mod() >> 1) continue;
    is_advertised = true;
    const Field field = FieldOf(own);
    if (fw::internal::NumberIn(field, call.reply_list)) SetValue(field, call.reply_list, own.value);
  }
  RequireParameter(is_advertised, "capability type %#x is not advertised", in.op_mod() >> 1);
}

template <class Page>
Page WithinMaximum(const Call& call, const Page& maximum) {
  const auto wanted = call.ListItem<Page>();
  for (const Field& field : Page::kFields) {
    const u64 value = ValueOf(field, AsBytes(wanted));
    const u64 limit = ValueOf(field, AsBytes(maximum));
    const u32 recorded = field.name == "log_max_current_uc_list" ? syndrome::kUcListUnsupported : 0;
    Require(value <= limit, {CommandStatus::kBadParameter, recorded},
            "%s is %d, above its maximum of %d", field.name, value, limit);
  }
  return wanted;
}

void SetCaps(Firmware& firmware, const SetHcaCap& in, SetHcaCap::Reply&, Call& call) {
  RequirePhase(firmware, Phase::kEnabled, "it must precede INIT_HCA");
  RequirePages(firmware, kBootPages);
  RequireParameter(!in.other_function(), "the function manages no others");
  switch (static_cast<CapabilityType>(in.op_mod() >> 1)) {
    case CapabilityType::kGeneral: {
      const auto wanted = WithinMaximum(call, firmware.maximum.general);
      RequireParameter(wanted.log_max_qp() >= kMinLogMaxQp,
                       "log_max_qp is %d; start from a copy of the current capabilities",
                       wanted.log_max_qp());
      firmware.caps.general.set_log_max_qp(wanted.log_max_qp())
          .set_cmdif_checksum(wanted.cmdif_checksum())
          .set_disable_link_up(wanted.disable_link_up())
          .set_dct(wanted.dct());
      return;
    }
    case CapabilityType::kAtomic: {
      const u8 order = WithinMaximum(call, firmware.maximum.atomic).result_in_host_order();
      RequireParameter(order == 0 || firmware.maximum.atomic.host_order_supported(),
                       "results in the host's byte order are not offered");
      firmware.caps.atomic.set_result_in_host_order(order);
      return;
    }
    case CapabilityType::kOnDemandPaging:
      firmware.caps.paging = WithinMaximum(call, firmware.maximum.paging);
      return;
    case CapabilityType::kRoce:
      firmware.caps.roce.set_sw_r_roce_src_udp_port(
          WithinMaximum(call, firmware.maximum.roce).sw_r_roce_src_udp_port());
      return;
    case CapabilityType::kDeviceMemory: WithinMaximum(call, firmware.maximum.device_memory); return;
    case CapabilityType::kEthernet:
    case CapabilityType::kEvents:
    case CapabilityType::kQos:
    case CapabilityType::kVirtio:
    case CapabilityType::kCrypto:
    case CapabilityType::kFlowTables:
      Refuse(CommandStatus::kBadParameter, "that page cannot be set");
  }
  Refuse(CommandStatus::kBadParameter, "capability type %#x is not advertised", in.op_mod() >> 1);
}

void Init(Firmware& firmware, const InitHca&, InitHca::Reply&, Call&) {
  RequirePhase(firmware, Phase::kEnabled, "it runs once, after ENABLE_HCA");
  Require(firmware.issi == 1, CommandStatus::kBadSystemState, "SET_ISSI must come first");
  RequirePages(firmware, kInitPages);
  firmware.phase = Phase::kRunning;
  firmware.engine.atomic_results_in_host_order = firmware.caps.atomic.result_in_host_order() != 0;
  firmware.vport.takes_source_ports = firmware.caps.roce.sw_r_roce_src_udp_port();
  if (firmware.caps.general.disable_link_up()) return firmware.port.SwitchOn(false);
  const AdapterOptions& options = firmware.core.config.options;
  if (options.profile.virtual_function || options.link_training == Time{})
    return firmware.port.SwitchOn(true);
  firmware.port.TrainUntil(firmware.core.now + options.link_training);
}

void Teardown(Firmware& firmware, const TeardownHca& in, TeardownHca::Reply& out, Call&) {
  if (in.profile() == kFastTeardown) {
    out.set_state(std::exchange(firmware.refuse_fast_teardown, false));
    firmware.fast_teardown_prepared = !out.state();
    return;
  }
  RequireParameter(in.profile() == kGracefulTeardown, "profile %d is not offered", in.profile());
  const u32 left = firmware.engine.DestroyAllObjects();
  if (left != 0 && firmware.core.checks()) {
    firmware.core.Emit(firmware.core.strict() ? Report::Kind::kViolation : Report::Kind::kLeak,
                       {"TEARDOWN_HCA"},
                       absl::StrFormat("%d objects had not been destroyed", left));
  }
  firmware.phase = Phase::kTornDown;
  const Core& core = firmware.core;
  if (core.virtual_function == nullptr) core.card().OnFunctionGone(core.config.port);
  firmware.port.Reset();
  firmware.vport.Reset();
}

void DescribeAdapter(Firmware& firmware, const QueryAdapter&, QueryAdapter::Reply& out, Call&) {
  ByteArray<208> vendor_data{};
  std::ranges::copy(kEmulatorMark, vendor_data.begin());
  out.set_vsd(vendor_data)
      .set_ieee_vendor_id(kVendorOui)
      .set_vsd_vendor_id(kMellanoxVendorId)
      .set_vsd_contd_psid(PsidOf(firmware.core.config.options.profile));
}

void DoNothing(Firmware&, const Nop&, Nop::Reply&, Call&) {}

void NewUar(Firmware& firmware, const AllocUar&, AllocUar::Reply& out, Call& call) {
  out.set_uar(call.Add(firmware.engine.objects.uars, std::make_unique<Uar>()).number);
}

void FreeUar(Firmware& firmware, const DeallocUar& in, DeallocUar::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.uars, in.uar());
}

void NewContext(Firmware& firmware, const CreateUctx&, CreateUctx::Reply& out, Call& call) {
  out.set_uid(call.Add(firmware.engine.objects.user_contexts, std::make_unique<Object>()).number);
}

void FreeContext(Firmware& firmware, const DestroyUctx& in, DestroyUctx::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.user_contexts, in.target_uid());
}

constexpr Handler kStartupHandlers[] = {
    Handle<EnableHca, Enable>(When::kAlways),
    Handle<DisableHca, Disable>(When::kOnceEnabled),
    Handle<QueryIssi, GetIssi>(When::kOnceEnabled),
    Handle<SetIssi, ChooseIssi>(When::kOnceEnabled),
    Handle<QueryPages, CountPages>(When::kOnceEnabled),
    Handle<ManagePages, MovePages>(When::kOnceEnabled),
    Handle<QueryHcaCap, GetCaps>(When::kOnceEnabled),
    Handle<SetHcaCap, SetCaps>(When::kOnceEnabled),
    Handle<InitHca, Init>(When::kOnceEnabled),
    Handle<TeardownHca, Teardown>(),
    Handle<QueryAdapter, DescribeAdapter>(When::kOnceEnabled),
    Handle<Nop, DoNothing>(When::kAlways),
    Handle<AllocUar, NewUar>(),
    Handle<DeallocUar, FreeUar>(),
    Handle<CreateUctx, NewContext>(),
    Handle<DestroyUctx, FreeContext>(),
};

}  // namespace

std::span<const Handler> StartupHandlers() { return kStartupHandlers; }

}  // namespace wick::emu::internal
