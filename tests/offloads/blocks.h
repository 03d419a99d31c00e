// What the tests of signatures and encryption share: references, and keys over scattered memory.
#pragma once

#include <isa-l/crc.h>

#include "driver/any_device.h"
#include "wick/protection.h"

namespace wick::testing {

using Stream = std::vector<uint8_t>;

inline const EndpointOptions kForBlockKeys = {.qp = {.request_bytes = BlockKeyRequestBytes(4)}};

inline Stream RandomStream(size_t size, uint64_t seed) {
  Stream stream(size);
  FillRandom(stream, seed);
  return stream;
}

inline void AppendBigEndian(Stream& stream, uint64_t value, int bytes) {
  while (bytes-- > 0) stream.push_back(static_cast<uint8_t>(value >> 8 * bytes));
}

// Puts ISA-L's field after each block. It knows T10-DIF with a CRC, CRC32 and CRC32C.
inline Stream WithFields(Stream data, const std::optional<Signature>& format) {
  using enum Signature::Kind;
  if (!format) return data;
  const bool ones = format->seed_is_ones.value_or(format->kind != kT10Dif);
  const uint32_t size = format->block_bytes;
  Stream stream;
  for (size_t index = 0; index * size < data.size(); ++index) {
    uint8_t* const block = &data[index * size];
    stream.insert(stream.end(), block, block + size);
    if (format->kind == kT10Dif) {
      AppendBigEndian(stream, crc16_t10dif(ones ? UINT16_MAX : 0, block, size), 2);
      AppendBigEndian(stream, format->application_tag, 2);
      AppendBigEndian(stream,
                      format->reference_tag + (format->increments_reference_tag ? index : 0), 4);
    } else if (format->kind == kCrc32) {
      AppendBigEndian(stream, crc32_ieee(ones ? 0 : UINT32_MAX, block, size), 4);
    } else {
      AppendBigEndian(
          stream, fw::Be32(~crc32_iscsi(block, static_cast<int>(size), ones ? UINT32_MAX : 0)), 4);
    }
  }
  return stream;
}

// A key over three pieces of an endpoint's memory, which start and end at odd places in their
// pages.
class Scattered {
 public:
  Scattered(Endpoint& owner, const Stream& contents, const BlockFormat& format)
      : key(Must(BlockKey::Create(owner.pd, 4))), owner_(owner) {
    const size_t first = contents.size() / 3 + 1, second = contents.size() / 5;
    pieces_ = {owner.mr.Slice(500'001, first), owner.mr.Slice(200'003, second),
               owner.mr.Slice(800'007, contents.size() - first - second)};
    Store(contents);
    Map(format);
  }

  void Map(const BlockFormat& format) {
    Must(key.Map(owner_.qp, pieces_, format,
                 Access::kRemoteRead | Access::kRemoteWrite | Access::kLocalWrite));
    Must(owner_.Wait().status());
  }

  void Store(Bytes contents) {
    for (const Sge& piece : pieces_) {
      std::ranges::copy(contents.first(piece.length), BytesOf(piece).begin());
      contents = contents.subspan(piece.length);
    }
  }

  Stream contents() const {
    Stream stream;
    for (const Sge& piece : pieces_) std::ranges::copy(BytesOf(piece), std::back_inserter(stream));
    return stream;
  }

  BlockKey key;

 private:
  MutableBytes BytesOf(const Sge& piece) const {
    return MutableBytes(owner_.memory)
        .subspan(piece.address - owner_.mr.Slice(0, 0).address, piece.length);
  }

  Endpoint& owner_;
  std::vector<Sge> pieces_;
};

// What the wire carries when `from` writes through the key.
inline Stream Sent(Endpoint& from, const BlockKey& key, size_t size, Endpoint& to) {
  Must(from.qp.Write(key.Slice(0, size), to.mr.Remote()));
  Must(from.Wait().status());
  return {to.memory.begin(), to.memory.begin() + static_cast<ptrdiff_t>(size)};
}

// Writes plain bytes into a peer's key.
inline void Deliver(Endpoint& from, const Stream& wire, const BlockKey& key) {
  std::ranges::copy(wire, from.memory.begin());
  Must(from.qp.Write(from.mr.Slice(0, wire.size()), key.Remote()));
  Must(from.Wait().status());
}

// Moves what one key has into the other, by a write, a read or a send.
inline void Transfer(uint64_t way, Endpoint& from, const BlockKey& source, Endpoint& to,
                     const BlockKey& target, size_t size) {
  switch (way % 3) {
    case 0: Must(from.qp.Write(source.Slice(0, size), target.Remote())); break;
    case 1:
      Must(to.qp.Read(target.Slice(0, size), source.Remote()));
      return Must(to.Wait().status());
    default:
      Must(to.qp.Receive(target.Slice(0, size), 0));
      Must(from.qp.Send(source.Slice(0, size)));
      Must(to.Wait().status());
  }
  Must(from.Wait().status());
}

}  // namespace wick::testing
