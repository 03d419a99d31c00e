// The emulator's flow tables, by the commands that DevX programs send.
#include "driver/ethernet_support.h"
#include "support/raw.h"
#include "wick/internal/channel/flow_parts.h"

namespace wick::testing {
namespace {

class FlowTables : public ::testing::Test {
 protected:
  ~FlowTables() override {
    while (!objects.empty()) objects.pop_back();
  }

  absl::StatusOr<uint32_t> Make(Bytes command) {
    fw::AllocPd::Reply reply;
    WICK_ASSIGN_OR_RETURN(auto object, channel.Create(command, fw::AsMutableBytes(reply)));
    objects.push_back(std::move(object));
    return internal::CreatedNumber(command, fw::AsBytes(reply));
  }
  // A transmit table whose one entry takes every frame.
  absl::StatusOr<uint32_t> Table(fw::FlowTableContext table, fw::FlowContext entry,
                                 Bytes list = {}) {
    const auto in = [](auto command) { return command.set_table_type(fw::kNicTransmitTable); };
    const uint32_t id =
        Must(Make(fw::AsBytes(in(fw::CreateFlowTable()).set_flow_table_context(table))));
    entry.set_group_id(Must(Make(fw::AsBytes(in(fw::CreateFlowGroup()).set_table_id(id)))));
    WICK_RETURN_IF_ERROR(
        Make(WithList(in(fw::SetFlowTableEntry()).set_table_id(id).set_flow_context(entry), list))
            .status());
    return id;
  }
  void SendAllTo(uint32_t table) {
    objects.push_back(Must(channel.Steer(
        {.value = {},
         .mask = {},
         .table_type = fw::kNicTransmitTable,
         .table = {static_cast<internal::FirmwareObject*>(objects.back().get()), table}})));
  }
  void Send() { Must(self.tx.Send(Must(UdpFrame(self.At(1), self.At(7), Octets(58))))); }
  std::string Reports() {
    std::string all;
    for (const emu::Report& each : fabric.reports()) all += each.rule + "\n";
    return all;
  }

  Fabric fabric{{.link = emu::LinkType::kRoce}};
  Station self{fabric.AddDevice()};
  ControlChannel& channel = ChannelOf(self.device);
  const Rule all = Must(Rule::Steer(self.port, {}, self.rx));
  std::vector<std::unique_ptr<internal::Resource>> objects;
};

TEST_F(FlowTables, EachLevelMakesItsChange) {
  using namespace fw::flow_action;
  const auto less = fw::HeaderChange()
                        .set_action_type(fw::ChangeType::kAdd)
                        .set_field(fw::HeaderField::kTtl)
                        .set_data(0xff);
  const auto entry = fw::FlowContext().set_modify_header_id(
      Must(Make(internal::RewriteCommand(fw::kNicTransmitTable, fw::AsBytes(less)))));
  uint32_t next = Must(Table(fw::FlowTableContext().set_level(9),
                             fw::FlowContext(entry).set_action(kRewrite | kAllow)));
  const auto jump =
      fw::FlowContext(entry).set_action(kRewrite | kForward).set_destination_list_size(1);
  const auto to_next = [&] {
    return internal::DestinationItem(fw::DestinationType::kFlowTable, next);
  };
  EXPECT_FALSE(Table(fw::FlowTableContext().set_level(9), jump, fw::AsBytes(to_next())).ok());
  for (const uint8_t level : {5, 2}) {
    next = Must(Table(fw::FlowTableContext().set_level(level), jump, fw::AsBytes(to_next())));
  }
  SendAllTo(next);
  Send();
  const Frame frame = Must(self.rx.Wait(absl::Seconds(1)));
  EXPECT_EQ(frame.bytes()[22], 64 - 3);
  EXPECT_TRUE(frame.ip_ok());
}

TEST_F(FlowTables, BadActionsAreRefusedWithTheirCause) {
  using namespace fw::flow_action;
  const auto expect = [&](const auto& result, const char* words) {
    EXPECT_FALSE(result.ok()) << words;
    EXPECT_THAT(Reports(), HasSubstr(words));
  };
  const auto rewrite = [&](fw::HeaderField field) {
    const auto change = fw::HeaderChange().set_action_type(fw::ChangeType::kSet).set_field(field);
    return Make(internal::RewriteCommand(fw::kNicReceiveTable, fw::AsBytes(change)));
  };
  expect(rewrite(fw::HeaderField{0x99}), "cannot be rewritten");
  expect(rewrite(fw::HeaderField::kTtl), "has 8 bits");
  expect(Make(internal::ReformatCommand(fw::ReformatType::kToL2Tunnel, Octets(130))),
         "above the limit");
  expect(Make(internal::ReformatCommand(fw::ReformatType::kFromL3Tunnel, Octets(20))), "14 or 18");
  expect(Table({}, fw::FlowContext().set_action(kAllow | kPushVlan).set_push_vlan(5)), "no tag's");
  expect(Table({}, fw::FlowContext().set_action(kAllow | kReformat)), "without reformat_en");
  expect(Table({}, fw::FlowContext().set_action(kAllow | kPopVlan)), "pop_vlan");
  expect(Make(fw::AsBytes(fw::CreateSwIcm().set_log_sw_icm_size(12))), "outside the ranges");
  expect(Make(fw::AsBytes(fw::CreateFlowMeter())), "does not offer register C0");
  expect(Make(fw::AsBytes(fw::CreateSampler())), "sample_ratio is zero");
}

TEST_F(FlowTables, AnAddedPortCarriesVxlanUntilItIsDeleted) {
  const VxlanTunnel tunnel = {self.At(0), self.At(8472), 5};
  const Rule enter = Must(Rule::PassSent(self.port, {}, {.changes = {.enter_tunnel = tunnel}}));
  const auto vni = [](uint32_t bits) { return fw::FlowMatch().set_vxlan_vni(bits); };
  objects.push_back(Must(
      channel.Steer({.value = {}, .mask = {}, .wide_value = vni(5), .wide_mask = vni(0xffffff)})));
  Must(Make(fw::AsBytes(fw::AddVxlanUdpDport().set_vxlan_udp_port(8472))));
  Send();
  EXPECT_FALSE(self.rx.Wait(absl::Milliseconds(1)).ok());
  objects.pop_back();
  Send();
  EXPECT_OK(self.rx.Wait(absl::Seconds(1)));
}

TEST_F(FlowTables, ASteeringEntryThatLeadsNowhereIsReportedOnce) {
  const uint64_t start =
      Must(internal::QueryCaps<fw::DeviceMemoryCaps>(channel, fw::CapabilityType::kDeviceMemory))
          .steering_sw_icm_start_address();
  Must(Make(fw::AsBytes(fw::CreateSwIcm().set_log_sw_icm_size(12).set_sw_icm_start_addr(start))));
  const auto table =
      fw::FlowTableContext().set_level(1).set_sw_owner(true).set_sw_owner_icm_root_0(start);
  SendAllTo(Must(Make(fw::AsBytes(
      fw::CreateFlowTable().set_table_type(fw::kNicTransmitTable).set_flow_table_context(table)))));
  Send();
  Send();
  EXPECT_FALSE(self.rx.Wait(absl::Milliseconds(1)).ok());
  EXPECT_EQ(fabric.Violations().size(), 1);
  EXPECT_THAT(Reports(), HasSubstr("it leads nowhere"));
}

}  // namespace
}  // namespace wick::testing
