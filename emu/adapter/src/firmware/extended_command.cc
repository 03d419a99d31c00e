#include "firmware/extended_command.h"

#include "wick/fw/decode.h"

namespace wick::emu::internal {

void RunExtended(const Extension::Entry& entry, u32 node, Bytes input, MutableBytes output,
                 absl::FunctionRef<void(Bytes input)> run_model) {
  const size_t skipped = entry.is_register ? sizeof(fw::AccessRegister) : 0;
  RequireLengths(input, skipped + entry.input_bytes, output, skipped + entry.output_bytes);
  std::vector<u8> changeable(input.begin(), input.end());
  CommandCall call = {
      .node = node,
      .is_write =
          entry.is_register && fw::Peek<fw::CommandHeader>(input).op_mod() == fw::kWriteRegister,
      .input = MutableBytes(changeable).subspan(skipped),
      .output = output.subspan(skipped),
      .run_model = [&]() -> CommandOutcome {
        try {
          std::ranges::fill(output, 0);
          run_model(changeable);
          return std::nullopt;
        } catch (Refusal& refusal) {
          return CommandRefusal{refusal.status, refusal.syndrome, std::move(refusal.rule)};
        }
      }};
  if (entry.is_register) std::copy_n(call.input.begin(), entry.input_bytes, call.output.begin());

  const CommandOutcome outcome = entry.Run(call);
  if (!outcome) return;
  Require(outcome->status != CommandStatus::kOk, CommandStatus::kInternalError,
          "its handler refused it with the status OK: %s", outcome->rule);
  Refuse({outcome->status, outcome->syndrome}, "%s",
         outcome->rule.empty() ? "its handler refused it" : outcome->rule);
}

}  // namespace wick::emu::internal
