// The adapter's parser of Ethernet frames, and the checksums that it checks and fills in.
#pragma once

#include "wick/fw/steering.h"
#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

// What is cut short or unknown is left zero.
struct FrameHeaders {
  bool is_tcp() const;

  fw::HeaderMatch fields;
  u32 network = 0;    // Where an IP header starts.
  u32 transport = 0;  // Where a TCP or UDP header starts. A fragment has none.
  u32 payload = 0;    // Where that ends.
  u32 end = 0;        // Of the IP packet by its own length, but within the frame.
  bool length_fits = false;
};

// The frame must hold an Ethernet header.
FrameHeaders Dissect(Bytes frame);
// For a packet that has no Ethernet header, as some tunnels carry.
FrameHeaders DissectPacket(Bytes packet, u16 ethertype);

bool NetworkHeaderHolds(Bytes frame, const FrameHeaders& headers);
bool TransportHeaderHolds(Bytes frame, const FrameHeaders& headers);
// Each does nothing to a frame without such a header.
void FillNetworkChecksum(MutableBytes frame, const FrameHeaders& headers);
void FillTransportChecksum(MutableBytes frame, const FrameHeaders& headers);

// Makes the headers of a large send those of its segment with this index, which `frame` now holds.
void FitHeadersToSegment(MutableBytes frame, FrameHeaders& headers, u32 index, u32 offset,
                         bool is_last);

}  // namespace wick::emu::internal
