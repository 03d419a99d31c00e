// A copy of a frame on its way through tables that may change it, with what they have noted of it.
#pragma once

#include <optional>
#include <vector>

#include "ethernet/tunnels.h"

namespace wick::emu::internal {

class Transit {
 public:
  // The places that actions name.
  enum class Anchor : u8 { kStart, kNetwork, kInnerLink, kInnerNetwork };

  struct Notes {
    u32 tag = 0;
    u32 register_a = 0, register_b = 0;
    std::array<u32, 6> registers_c{};
  };

  explicit Transit(const std::set<u16>& vxlan_ports) : vxlan_ports_(vxlan_ports) {}

  void Start(Bytes frame, const Notes& first_notes);

  Bytes bytes() const { return bytes_; }
  // For a change in place, after which the frame is parsed again.
  MutableBytes Edit();
  const FrameHeaders& outer();
  const Tunnel& tunnel();
  // Where the Ethernet header ends, behind its tags.
  u32 LinkBytes();
  // All that a firmware table can match.
  fw::FlowMatch Fields();

  // Nothing if the frame lacks that header.
  std::optional<u32> Find(Anchor anchor);

  // Each of these is false if it cannot be done to this frame.
  [[nodiscard]] bool Insert(u32 at, Bytes added);
  [[nodiscard]] bool Remove(u32 at, u32 size);
  [[nodiscard]] bool RemoveUpTo(Anchor anchor);
  // Also fills in the lengths, the IPv4 checksum and the UDP source port of the new headers.
  [[nodiscard]] bool Encapsulate(Bytes header);

  // Does nothing to a frame without a tag.
  void PopVlan();
  void PadToShortest();

  Notes notes;

 private:
  const std::set<u16>& vxlan_ports_;
  std::vector<u8> bytes_;
  fw::HeaderMatch flow_;  // As the frame came.
  FrameHeaders outer_;
  Tunnel tunnel_;
  bool knows_outer_ = false, knows_tunnel_ = false;
};

}  // namespace wick::emu::internal
