#include "wick/internal/channel/flow_parts.h"

#include "wick/fw/decode.h"
#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

bool CreatesFlowPart(Bytes input) {
  const auto header = fw::Peek<fw::CommandHeader>(input);
  const uint16_t opcode = header.opcode();
  return opcode == fw::CreateFlowTable::kOpcode || opcode == fw::CreateFlowGroup::kOpcode ||
         opcode == fw::AddVxlanUdpDport::kOpcode ||
         (opcode == fw::SetFlowTableEntry::kOpcode && header.op_mod() == fw::kNewEntry);
}

std::vector<uint8_t> UndoFlowPart(Bytes input, Bytes output) {
  // The commands about tables all name theirs in the same places.
  const auto in = fw::Peek<fw::DeleteFlowTableEntry>(input);
  const auto in_table = [&](auto command, uint32_t table) {
    return WithList(command.set_uid(in.uid()).set_table_type(in.table_type()).set_table_id(table),
                    {});
  };
  switch (in.opcode()) {
    case fw::CreateFlowTable::kOpcode:
      return in_table(fw::DestroyFlowTable(), CreatedNumber(input, output));
    case fw::CreateFlowGroup::kOpcode:
      return in_table(fw::DestroyFlowGroup().set_group_id(CreatedNumber(input, output)),
                      in.table_id());
    case fw::SetFlowTableEntry::kOpcode:
      return in_table(fw::DeleteFlowTableEntry().set_flow_index(in.flow_index()), in.table_id());
    default:
      return WithList(
          fw::Peek<fw::DeleteVxlanUdpDport>(input).set_opcode(fw::DeleteVxlanUdpDport::kOpcode),
          {});
  }
}

std::vector<uint8_t> RewriteCommand(uint8_t table_type, Bytes changes) {
  return WithList(fw::AllocModifyHeaderContext()
                      .set_table_type(table_type)
                      .set_num_of_actions(changes.size() / sizeof(fw::HeaderChange)),
                  changes);
}

std::vector<uint8_t> ReformatCommand(fw::ReformatType type, Bytes header) {
  std::vector<uint8_t> input =
      WithList(fw::AllocPacketReformatContext().set_reformat_type(type).set_reformat_data_size(
                   header.size()),
               {});
  // In whole words.
  input.resize((fw::kReformatDataOffset + header.size() + 3) / 4 * 4);
  std::ranges::copy(header, input.begin() + fw::kReformatDataOffset);
  return input;
}

}  // namespace wick::internal
