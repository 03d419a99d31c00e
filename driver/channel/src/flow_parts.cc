#include "wick/internal/channel/flow_parts.h"

#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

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
