// A packet as it is on the cable: in one piece, padded, with its CRCs.
#pragma once

#include <vector>

#include "wick/emu/packet.h"

namespace wick::emu {

// An InfiniBand frame ends with the VCRC. An Ethernet frame lacks the FCS, as captures do.
std::vector<uint8_t> ToFrame(const Packet& packet);

// A packet that views the payload of a frame, which must outlive it.
class ParsedFrame {
 public:
  enum class Verdict : uint8_t { kGood, kNotRdma, kMalformed, kBadIcrc, kBadVcrc };

  ParsedFrame(LinkType link, Bytes frame);
  ParsedFrame(const ParsedFrame&) = delete;
  ParsedFrame& operator=(const ParsedFrame&) = delete;

  Verdict verdict() const { return verdict_; }
  // Filled in for a good frame, and for one with a bad CRC.
  const Packet& packet() const { return packet_; }

 private:
  Verdict Parse(LinkType link, Bytes frame);

  Packet packet_{};
  Bytes payload_;
  Verdict verdict_;
};

}  // namespace wick::emu
