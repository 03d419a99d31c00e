// What the table of commands says of objects, against the layouts' own accessors.
#include "wick/internal/firmware_cmds/command_table.h"

#include <gtest/gtest.h>

#include <set>

#include "wick/fw/ethernet.h"
#include "wick/fw/steering.h"

namespace wick::fw::internal {
namespace {

template <class Command>
std::vector<u8> BytesOf(const Command& command) {
  return {AsBytes(command).begin(), AsBytes(command).end()};
}

TEST(CommandTable, NamesEachCommandOnceAndEachObjectsCreator) {
  std::set<Code> codes;
  for (const CommandFacts& each : CommandTable()) {
    EXPECT_TRUE(codes.insert(each.code).second) << each.name;
    if (each.role == CommandFacts::Role::kOther) continue;
    ASSERT_NE(FactsOf(each.creator), nullptr) << each.name;
    EXPECT_EQ(FactsOf(each.creator)->role, CommandFacts::Role::kCreates) << each.name;
  }
}

TEST(CommandTable, ADestructionHasTheWholeNumberAndTheUserContext) {
  const auto counter =
      DestructionOf(AsBytes(AllocFlowCounter().set_uid(7)),
                    AsBytes(AllocFlowCounter::Reply().set_flow_counter_id(0xab123456)));
  EXPECT_EQ(counter, BytesOf(DeallocFlowCounter().set_uid(7).set_flow_counter_id(0xab123456)));
  const auto context =
      DestructionOf(AsBytes(CreateUctx()), AsBytes(CreateUctx::Reply().set_uid(0x1234)));
  EXPECT_EQ(context, BytesOf(DestroyUctx().set_target_uid(0x1234)));
}

TEST(CommandTable, ADestructionNamesTheTableThatItsObjectIsIn) {
  EXPECT_EQ(DestructionOf(AsBytes(CreateFlowGroup().set_table_type(1).set_table_id(5)),
                          AsBytes(CreateFlowGroup::Reply().set_group_id(9))),
            BytesOf(DestroyFlowGroup().set_table_type(1).set_table_id(5).set_group_id(9)));
  auto entry = SetFlowTableEntry().set_uid(7).set_table_id(5).set_flow_index(3);
  EXPECT_EQ(DestructionOf(AsBytes(entry), AsBytes(SetFlowTableEntry::Reply())),
            BytesOf(DeleteFlowTableEntry().set_uid(7).set_table_id(5).set_flow_index(3)));
  EXPECT_TRUE(HasDestruction(AsBytes(entry)));
  EXPECT_FALSE(HasDestruction(AsBytes(entry.set_op_mod(kNewEntry + 2))));
  EXPECT_FALSE(HasDestruction(AsBytes(Nop())));
}

TEST(CommandTable, GivesEachFieldThatHoldsANumberItsKind) {
  EXPECT_EQ(SenseOf("pd").meaning, Meaning{AllocPd::kOpcode});
  EXPECT_EQ(SenseOf("cqn_rcv").meaning, Meaning::kCq);
  EXPECT_EQ(SenseOf("xrc_srqn").meaning, Meaning::kSrq);
  for (const char* name : {"qpn", "dctn", "sqn", "inline_rqn"}) {
    EXPECT_EQ(SenseOf(name).meaning, Meaning::kQueue) << name;
  }
  EXPECT_EQ(SenseOf("mtu").meaning, Meaning::kPlain);
}

TEST(CommandTable, FindsAParentInANestedContext) {
  const auto command = CreateSq().set_ctx(SqContext().set_wq(WorkQueueContext().set_pd(0x42)));
  const Parent& first = FactsOf(CreateSq::kOpcode)->parents.front();
  EXPECT_EQ(first.creator, AllocPd::kOpcode);
  EXPECT_EQ(NumberIn(first.number, AsBytes(command)), 0x42);
  EXPECT_EQ(NumberIn(first.number, AsBytes(command).first(16)), std::nullopt);
}

}  // namespace

}  // namespace wick::fw::internal
