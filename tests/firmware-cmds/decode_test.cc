#include "wick/fw/decode.h"

#include "support/records.h"
#include "support/support.h"
#include "wick/fw/bar.h"
#include "wick/fw/commands.h"
#include "wick/fw/cqe.h"

namespace wick::testing {
namespace {

TEST(Layout, AFieldTakesOnlyItsOwnBits) {
  fw::QpContext context;
  std::ranges::fill(context.w, ~0U);
  context.set_log_sq_size(0);
  EXPECT_EQ(fw::Be32(context.w[2]), 0xffff87ff);
  EXPECT_EQ(fw::Be32(fw::QpContext().set_retry_count(20).w[0x70 / 4]), 4 << 16);
}

TEST(Decode, NamesFieldsAndLeavesOutZeros) {
  EXPECT_EQ(fw::DescribeCommand(fw::AsBytes(fw::DeallocPd().set_pd(0x11))), "DEALLOC_PD{pd=0x11}");
  const auto context = fw::QpContext().set_primary_address_path(fw::AddressPath().set_rlid(2));
  EXPECT_EQ(fw::DescribeCommand(fw::AsBytes(fw::Init2RtrQp().set_qpn(7).set_qpc(context))),
            "INIT2RTR_QP{qpn=0x7 qpc={primary_address_path={rlid=0x2}}}");
}

TEST(Decode, CopesWithUnknownAndShortCommands) {
  EXPECT_EQ(fw::DescribeCommand(fw::AsBytes(fw::Nop().set_opcode(0x1234).set_op_mod(2))),
            "opcode 0x1234{op_mod=0x2}");
  const auto command = fw::CreateQp().set_qpc(fw::QpContext().set_pd(5).set_q_key(6));
  EXPECT_EQ(fw::DescribeCommand(fw::AsBytes(command).first(0x20)), "CREATE_QP{qpc={pd=0x5}}");
  EXPECT_THAT(fw::DescribeCommand({}), HasSubstr("too short"));
}

class CommandTraces : public EvidenceTest {
 protected:
  // Joins an entry's inline bytes with those of its mailboxes, as far as they were kept.
  static std::vector<uint8_t> Message(const Row& row) {
    const auto entry = fw::Load<fw::CommandEntry>(FromHex(row.at("entry_hex")).data());
    const bool is_input = row.at("direction") == "input";
    const auto head = is_input ? entry.input() : entry.output();
    std::vector<uint8_t> message(head.begin(), head.end());
    const std::vector<uint8_t> blocks = FromHex(row.at("mailbox_hex"));
    for (size_t at = 0; at < blocks.size(); at += fw::kMailboxBytes) {
      const auto control = fw::Load<fw::MailboxControl>(&blocks[at + fw::kMailboxDataBytes]);
      EXPECT_EQ(control.block_number(), at / fw::kMailboxBytes);
      EXPECT_EQ(control.token(), entry.token());
      message.insert(message.end(), &blocks[at], &blocks[at + fw::kMailboxDataBytes]);
    }
    return message;
  }
};

TEST_F(CommandTraces, TheShippedConnectX4OffersNoMoreThanItsRecord) {
  const std::vector<Row> rows = Table("command-traces/connectx4-init.tsv");
  Fabric fabric({.link = emu::LinkType::kRoce, .model = "cx4"});
  const Device& device = fabric.AddDevice();
  std::set<std::string> compared, larger;
  for (size_t i = 0; i < rows.size(); i += 2) {
    const std::vector<uint8_t> input = Message(rows[i]), recorded = Message(rows[i + 1]);
    const auto header = fw::Peek<fw::CommandHeader>(input);
    const fw::Layout* page = fw::TrailingLayout(input);
    const bool asks_for_maxima =
        header.opcode() == fw::QueryHcaCap::kOpcode && header.op_mod() % 2 == 0;
    if (!asks_for_maxima || page == nullptr) continue;
    std::vector<uint8_t> ours(recorded.size());
    Must(device.Execute(input, ours));
    for (const fw::Field& field : page->fields) {
      const auto value = [&](Bytes reply) {
        return fw::ValueOf(field, reply.subspan(sizeof(fw::QueryHcaCap::Reply)));
      };
      if (field.width > 64) continue;
      compared.emplace(field.name);
      if (value(ours) > value(recorded)) larger.emplace(field.name);
    }
  }
  EXPECT_GT(compared.size(), 100);
  // The record gives the clock only in MHz.
  EXPECT_THAT(larger, ElementsAre("device_frequency_khz"));
}

TEST_F(CommandTraces, LinuxStartUpDecodes) {
  const std::vector<Row> rows = Table("command-traces/connectx4-init.tsv");
  ASSERT_EQ(rows.size(), 84);
  std::vector<std::string> commands, replies;
  for (size_t i = 0; i < rows.size(); i += 2) {
    const std::vector<uint8_t> raw = FromHex(rows[i].at("entry_hex"));
    const auto entry = fw::Load<fw::CommandEntry>(raw.data());
    EXPECT_EQ(entry.type(), fw::kCommandEntryType);
    EXPECT_TRUE(entry.ownership());
    EXPECT_EQ(fw::Signature(raw), 0);
    const std::vector<uint8_t> input = Message(rows[i]), output = Message(rows[i + 1]);
    EXPECT_NE(fw::FindCommand(Number(rows[i].at("opcode"))), nullptr) << rows[i].at("opcode");
    EXPECT_EQ(fw::Load<fw::CommandHeader>(input.data()).opcode(), Number(rows[i].at("opcode")));
    EXPECT_EQ(fw::Load<fw::ReplyHeader>(output.data()).status(), fw::CommandStatus::kOk);
    commands.push_back(fw::DescribeCommand(input));
    replies.push_back(fw::DescribeReply(input, output));
  }
  EXPECT_EQ(commands[0], "ENABLE_HCA{}");
  EXPECT_EQ(replies[1], "QUERY_ISSI{supported_issi_dw0=0x2}");
  EXPECT_EQ(replies[3], "QUERY_PAGES{num_pages=0x6}");
  EXPECT_EQ(commands[4], "MANAGE_PAGES{op_mod=0x1 input_num_entries=0x6}");
  EXPECT_THAT(replies[12],
              HasSubstr("log_bf_reg_size=0x9 max_wqe_sz_sq=0x400 max_wqe_sz_rq=0x200"));
  EXPECT_THAT(replies[22], HasSubstr("ieee_vendor_id=0x2c9 vsd_vendor_id=0x15b3"));
  EXPECT_EQ(replies[23], "ALLOC_UAR{uar=0x10}");
  EXPECT_THAT(commands[27], HasSubstr("log_eq_size=0x8 uar_page=0x10 intr=0x1"));
  EXPECT_THAT(commands[27], HasSubstr("event_bitmask=0x400"));
}

TEST_F(CommandTraces, CreateQpDecodes) {
  const std::vector<Row> rows = Table("command-traces/connectx4-create-qp.tsv");
  const std::vector<uint8_t> input = FromHex(rows[0].at("data_hex"));
  EXPECT_THAT(fw::DescribeCommand(input),
              HasSubstr("uid=0x2 qpc={pm_state=0x3 pd=0x18 log_rq_size=0x7 log_sq_size=0x9"));
  EXPECT_EQ(fw::DescribeReply(input, FromHex(rows[1].at("data_hex"))), "CREATE_QP{qpn=0x40121}");
  EXPECT_EQ(fw::DescribeReply(input, FromHex(rows[5].at("data_hex"))),
            "CREATE_QP{status=0x5 syndrome=0x65b500}");
}

TEST(Recorded, ErrorCqesDecodeAndEverySyndromeHasAName) {
  for (const Row& row : Records("error-cqes")) {
    const auto syndrome = static_cast<fw::Syndrome>(Number(row.at("syndrome")));
    const auto vendor = static_cast<fw::VendorSyndrome>(Number(row.at("vendor_syndrome")));
    EXPECT_NE(fw::Explain(syndrome).name, "UNKNOWN") << row.at("syndrome");
    EXPECT_NE(fw::Explain(vendor).name, "UNKNOWN") << row.at("vendor_syndrome");
    std::string hex = row.at("last_16_bytes");
    if (std::erase(hex, ' ') == 0) continue;
    const auto cqe = fw::Load<fw::Cqe>(FromHex(std::string(96, '0') + hex).data());
    EXPECT_EQ(cqe.syndrome(), syndrome);
    EXPECT_EQ(cqe.vendor_syndrome(), vendor);
    EXPECT_EQ(cqe.opcode(), row.at("side") == "requester" ? fw::CqeOpcode::kRequestError
                                                          : fw::CqeOpcode::kReceiveError);
  }
}

TEST(Recorded, EachEstablishedCommandFailureHasItsCause) {
  for (const Row& row : Records("command-failures")) {
    EXPECT_EQ(fw::KnownCause(Number(row.at("syndrome"))).empty(), row.at("cause").empty())
        << row.at("syndrome");
  }
}

}  // namespace
}  // namespace wick::testing
