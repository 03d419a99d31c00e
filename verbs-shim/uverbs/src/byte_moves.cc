#include "byte_moves.h"

#include <algorithm>

namespace wick::shim {

#ifdef __x86_64__
namespace {

// The ModRM byte of an operand in memory, with any SIB byte and displacement.
uint32_t OperandBytes(const uint8_t* operand) {
  constexpr uint8_t kHasSib = 4, kNoBase = 5;
  const uint8_t mode = operand[0] >> 6, place = operand[0] & 7;
  const uint8_t base = place == kHasSib ? operand[1] & 7 : place;
  return (place == kHasSib ? 2 : 1) + (mode == 1 ? 1 : mode == 2 || base == kNoBase ? 4 : 0);
}

}  // namespace

std::optional<ByteMove> ByteMove::At(ucontext_t& thread) {
  constexpr uint8_t kStore = 0x88, kLoad = 0x8a, kStoreConstant = 0xc6;
  constexpr uint8_t kEscape = 0x0f, kLoadAndWiden = 0xb6, kRex = 0x40, kRexRegister = 4;
  constexpr int kRegisters[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};
  auto* const registers = reinterpret_cast<uint64_t*>(thread.uc_mcontext.gregs);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* const start = reinterpret_cast<const uint8_t*>(registers[REG_RIP]);
  const uint8_t* at = start;
  const uint8_t rex = (*at & 0xf0) == kRex ? *at++ : 0;
  const uint8_t opcode = *at++;
  const bool widens = opcode == kEscape && *at++ == kLoadAndWiden;
  if (!widens && opcode != kStore && opcode != kLoad && opcode != kStoreConstant)
    return std::nullopt;

  const int number = (*at >> 3 & 7) | (rex & kRexRegister ? 8 : 0);
  // Without a REX prefix, the numbers 4 to 7 are the second bytes of the first four registers.
  const bool is_second_byte = rex == 0 && !widens && number >= 4;
  ByteMove move;
  move.register_ =
      reinterpret_cast<uint8_t*>(&registers[kRegisters[is_second_byte ? number - 4 : number]]) +
      (is_second_byte ? 1 : 0);
  move.loaded_bytes_ = widens ? sizeof(uint64_t) : opcode == kLoad ? 1 : 0;
  at += OperandBytes(at);
  if (opcode == kStore) move.stored_ = *move.register_;
  if (opcode == kStoreConstant) move.stored_ = *at++;
  move.next_instruction_ = &registers[REG_RIP];
  move.length_ = at - start;
  return move;
}
#else
std::optional<ByteMove> ByteMove::At(ucontext_t& /*thread*/) { return std::nullopt; }
#endif

void ByteMove::Finish(uint8_t loaded) const {
  std::fill_n(register_, loaded_bytes_, 0);
  if (loaded_bytes_ != 0) *register_ = loaded;
  *next_instruction_ += length_;
}

}  // namespace wick::shim
