// Writes to UAR pages: send doorbells and BlueFlame copies, and the doorbells of CQs and EQs.
#pragma once

#include "transport/engine.h"

namespace wick::emu::internal {

inline constexpr u32 kLogBlueFlameRegister = 9;

class Doorbells {
 public:
  explicit Doorbells(Engine& engine) : engine_(engine) {}

  void Write(u64 bar_offset, Bytes bytes);
  // See Adapter::SendAtOnce.
  bool SendAtOnce(u64 bar_offset, const u8* block);
  bool awaits_piece() const { return copy_.received < copy_.needed; }

 private:
  void WriteOther(const Uar* uar, u64 bar_offset, Bytes bytes);
  void WriteBlueFlame(Uar& uar, u64 bar_offset, Bytes bytes);
  Qp* RingSend(Uar& uar, u32 offset, fw::ControlSegment doorbell, Bytes bytes);
  void RingOther(const Uar& uar, u32 number, Bytes bytes) const;
  void CheckStrictly(Uar& uar, u32 offset, const Qp& qp, fw::ControlSegment doorbell);
  void CompareCopy(const Qp& qp) const;
  void FinishCopy(Qp& qp);
  void FinishOtherCopy(const Uar& uar) const;

  Engine& engine_;
  // The copy that is arriving. Its bytes gather in the engine's BlueFlame buffer.
  struct {
    u64 next_offset = 0;
    u32 received = 0;
    u32 needed = 0;
  } copy_;
};

}  // namespace wick::emu::internal
