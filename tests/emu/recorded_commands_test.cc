// The causes in records/command-failures.tsv, and the limits in records/device-profiles.tsv.
#include "emu/recorded.h"

namespace wick::testing {
namespace {

TEST_F(OnRecord, UnicastListOnInfiniBand) {
  BareFunction bare(fabric);
  bare.Enable();
  auto caps = Must(internal::QueryCaps<fw::GeneralCaps>(bare, fw::CapabilityType::kGeneral));
  ExpectRefusal(Try(bare, fw::SetHcaCap(), fw::AsBytes(caps.set_log_max_current_uc_list(7))),
                "unicast-list");
}

TEST_F(OnRecord, FastRegistrationKeyWithNoRoom) {
  const Pd pd = Must(Pd::Create(fabric.AddDevice()));
  const auto context = fw::MkeyContext()
                           .set_free(true)
                           .set_umr_en(true)
                           .set_access_mode_1_0(fw::AccessMode::kMtt)
                           .set_pd(pd.number());
  ExpectRefusal(Try(ChannelOf(fabric.device(1)), fw::CreateMkey().set_mkc(context)), "empty-key");
}

TEST_F(OnRecord, QpsRunOut) {
  EXPECT_THAT(Behaviour("qps-run-out"), HasSubstr("ConnectX-6 makes 261875 and 130763"));
  BareFunction bare(fabric);
  bare.Enable();
  bare.GivePages(fw::kInitPages);
  Do(bare, fw::InitHca());
  const auto create = fw::CreateQp().set_qpc(fw::QpContext()
                                                 .set_pd(Do(bare, fw::AllocPd()).pd())
                                                 .set_no_sq(true)
                                                 .set_rq_type(fw::ReceiveQueueType::kNone));
  const fw::CommandEntry entry = bare.Prepare(fw::AsBytes(create), sizeof(fw::CreateQp::Reply));
  uint32_t created = 0, last = 0;
  for (; created <= 1U << 17; ++created) {
    const auto reply = std::bit_cast<fw::CreateQp::Reply>(bare.Ring(entry).output());
    if (reply.status() != fw::CommandStatus::kOk) break;
    last = reply.qpn();
  }
  EXPECT_EQ(created, 130763);
  ExpectRefusal(Try(bare, create), "qps-exhausted");
  Do(bare, fw::DestroyQp().set_qpn(last));
  EXPECT_EQ(Try(bare, create).status(), fw::CommandStatus::kOk);
}

TEST_F(OnRecord, TransitionsWithBadFields) {
  Endpoint endpoint(fabric.AddDevice());
  ControlChannel& channel = ChannelOf(fabric.device(1));
  const uint32_t qpn = endpoint.qp.number();
  const auto path = fw::AddressPath().set_vhca_port_num(1).set_rlid(1);
  const auto good = fw::QpContext().set_mtu(1).set_log_msg_max(30).set_primary_address_path(path);

  Do(channel, fw::QpToReset().set_qpn(qpn));
  const auto port_two =
      fw::QpContext().set_primary_address_path(fw::AddressPath().set_vhca_port_num(2));
  ExpectRefusal(Try(channel, fw::Rst2InitQp().set_qpn(qpn).set_qpc(port_two)), "bad-port");

  Do(channel, fw::Rst2InitQp().set_qpn(qpn).set_qpc(good));
  fw::QpContext ordering = good;
  ordering.w[1] |= fw::Be32(1 << 24);
  ExpectRefusal(Try(channel, fw::Init2RtrQp().set_qpn(qpn).set_qpc(ordering)),
                "ordering-unsupported");

  Do(channel, fw::Init2RtrQp().set_qpn(qpn).set_qpc(good));
  fw::QpContext retries = good;
  retries.w[0x70 / 4] |= fw::Be32(20 << 16);  // As a kernel did that shifted without masking.
  ExpectRefusal(Try(channel, fw::Rtr2RtsQp().set_qpn(qpn).set_qpc(retries)), "bad-retry-count");
  EXPECT_THAT(Behaviour("retry-count-20"), HasSubstr("syndrome 0x4bb88f"));
}

TEST_F(OnRecord, BadRoceAddresses) {
  Fabric roce({.link = emu::LinkType::kRoce});
  emu::FunctionOptions function;
  Must(emu::Pose("vf", function.adapter.profile));
  ControlChannel& channel = ChannelOf(roce.AddDevice({}, function));
  auto address =
      fw::RoceAddress().set_source_l3_address(NodeGid(5)).set_roce_version(fw::RoceVersion::kV1);
  ExpectRefusal(Try(channel, fw::SetRoceAddress().set_roce_address(address)), "roce-version");
  address.set_roce_version(fw::RoceVersion::kV2).set_source_mac({1, 0, 0x5e, 0, 0, 1});
  ExpectRefusal(Try(channel, fw::SetRoceAddress().set_roce_address(address)), "multicast-mac");
}

TEST_F(OnRecord, FreeingAPdThatHasAKey) {
  const Endpoint endpoint(fabric.AddDevice());
  ExpectRefusal(Try(ChannelOf(fabric.device(1)), fw::DeallocPd().set_pd(endpoint.pd.number())),
                "pd-has-key");
}

TEST_F(OnRecord, CountersOfAnotherPort) {
  const auto read =
      fw::AccessRegister().set_op_mod(fw::kReadRegister).set_register_id(fw::RegisterId::kPpcnt);
  ExpectRefusal(Try(ChannelOf(fabric.AddDevice()), read, fw::AsBytes(fw::Ppcnt().set_local_port(2)),
                    sizeof(fw::Ppcnt)),
                "counters-of-another-port");
}

TEST_F(OnRecord, EachModelHasItsRecordedIdentityAndLimits) {
  for (const auto& [model, column] :
       {std::pair{"cx5", "ConnectX-5"}, {"cx6", "ConnectX-6"}, {"cx7", "ConnectX-7"}}) {
    SCOPED_TRACE(model);
    std::map<std::string, std::string> recorded;
    for (const Row& row : Records("device-profiles")) {
      recorded[row.at("attribute")] = row.at(row.at(column).empty() ? "ConnectX-6" : column);
    }
    Fabric posed({.model = model});
    const Device& device = posed.AddDevice();
    const DeviceInfo& info = device.info();
    const fw::GeneralCaps& caps = StateOf(device)->caps;
    EXPECT_EQ(info.firmware, recorded["fw_ver"]);
    EXPECT_EQ(info.board_id, recorded["board_id"]);
    const std::pair<const char*, uint64_t> numbers[] = {
        {"vendor_part_id", info.device_id},
        {"max_qp", info.max_qps},
        {"max_qp_wr", info.max_receive_depth},
        {"max_cqe", info.max_cq_depth},
        {"max_srq_wr", info.max_srq_depth},
        {"max_qp_rd_atom", info.max_read_depth},
        {"max_msg_sz", info.max_message_bytes},
        {"hca_core_clock_khz", info.clock_khz},
        {"max_pd", 1U << caps.log_max_pd()},
        {"max_cq", 1U << caps.log_max_cq()},
        {"max_mr", 1U << caps.log_max_mkey()},
        {"max_srq", 1U << caps.log_max_srq()},
        {"max_mcast_grp", 1U << caps.log_max_mcg()},
        {"max_mcast_qp_attach", caps.max_qp_mcg()},
        {"max_srq_sge", caps.max_wqe_sz_rq() / 16 - 1},
        {"phys_port_cnt", caps.num_ports()},
        {"local_ca_ack_delay", caps.local_ca_ack_delay()},
        {"max_mtu", Must(device.QueryPort()).mtu}};
    for (const auto& [name, value] : numbers) EXPECT_EQ(value, Number(recorded[name])) << name;
  }
}

}  // namespace
}  // namespace wick::testing
