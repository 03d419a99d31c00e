#include "ethernet/rss.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

// The bytes that are hashed: at most two IP addresses and two ports.
class HashInput {
 public:
  explicit HashInput(bool symmetric) : symmetric_(symmetric) {}

  // Either may be empty. A symmetric hash takes their OR, and then their XOR.
  void AddPair(Bytes source, Bytes destination) {
    u8* first = &bytes_[size_];
    std::ranges::copy(destination, std::ranges::copy(source, first).out);
    size_ += source.size() + destination.size();
    for (size_t i = 0; symmetric_ && i < std::min(source.size(), destination.size()); ++i) {
      first[i] = source[i] | destination[i];
      first[source.size() + i] = source[i] ^ destination[i];
    }
  }
  Bytes bytes() const { return Bytes(bytes_).first(size_); }

 private:
  bool symmetric_;
  std::array<u8, 40> bytes_{};
  size_t size_ = 0;
};

// Each set bit of the input adds the 32 bits of the key that start at its position.
u32 Toeplitz(const fw::ByteArray<40>& key, Bytes input) {
  u32 hash = 0;
  u64 window = wick::internal::Get32(key.data());
  for (size_t i = 0; i < input.size(); ++i) {
    window = window << 8 | key[i + 4];
    for (u32 bits = input[i]; bits != 0; bits &= bits - 1) {
      hash ^= static_cast<u32>(window >> (std::countr_zero(bits) + 1));
    }
  }
  return hash;
}

}  // namespace

RssHash HashOf(const fw::TirContext& tir, const FrameHeaders& headers) {
  const fw::HashFields wanted = tir.outer_fields();
  const fw::HeaderMatch& fields = headers.fields;
  const u32 selected = wanted.selected_fields();
  const auto if_selected = [&](u32 bit, Bytes bytes) { return selected & bit ? bytes : Bytes(); };
  RssHash hash;
  if (tir.rx_hash_fn() == fw::HashFunction::kNone) return hash;

  HashInput input(tir.rx_hash_symmetric());
  if (fields.ip_version() == (wanted.ipv6() ? 6 : 4) &&
      (selected & (fw::kHashSourceAddress | fw::kHashDestinationAddress)) != 0) {
    const Gid source = fields.source_ip(), destination = fields.destination_ip();
    const size_t size = wanted.ipv6() ? 16 : 4;
    input.AddPair(if_selected(fw::kHashSourceAddress, Bytes(source).last(size)),
                  if_selected(fw::kHashDestinationAddress, Bytes(destination).last(size)));
    hash.network_type = wanted.ipv6() ? 2 : 1;
  }
  if (headers.transport != 0 && headers.is_tcp() != wanted.udp() &&
      (selected & (fw::kHashSourcePort | fw::kHashDestinationPort)) != 0) {
    const u16 source = fw::Be16(fields.tcp_sport() | fields.udp_sport());
    const u16 destination = fw::Be16(fields.tcp_dport() | fields.udp_dport());
    input.AddPair(if_selected(fw::kHashSourcePort, fw::AsBytes(source)),
                  if_selected(fw::kHashDestinationPort, fw::AsBytes(destination)));
    hash.transport_type = wanted.udp() ? 2 : 1;
  }
  const Bytes bytes = input.bytes();
  hash.value = tir.rx_hash_fn() == fw::HashFunction::kToeplitz
                   ? Toeplitz(tir.rx_hash_toeplitz_key(), bytes)
                   : std::accumulate(bytes.begin(), bytes.end(), 0U, std::bit_xor());
  return hash;
}

}  // namespace wick::emu::internal
