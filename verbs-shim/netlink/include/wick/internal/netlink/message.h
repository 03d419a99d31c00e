// Netlink messages: reading a request, and building its answer as Linux frames it.
#pragma once

#include <libmnl/libmnl.h>

#include <map>
#include <optional>
#include <vector>

#include "wick/fw/layout.h"
#include "wick/internal/core/errors.h"

namespace wick::shim::netlink {

using Datagram = std::vector<uint8_t>;

// A message, or the content of a nested attribute.
class Builder {
 public:
  explicit Builder(uint16_t type = 0);
  // With the fixed header that rtnetlink puts before the attributes.
  template <class Header>
  Builder(uint16_t type, const Header& fixed) : Builder(type) {
    fw::Store(mnl_nlmsg_put_extra_header(Grow(sizeof(fixed)), sizeof(fixed)), fixed);
  }

  // The caller names the width, which the protocol fixes for each attribute.
  template <class T>
  Builder& Put(uint16_t type, std::type_identity_t<T> value) {
    return PutBytes(type, fw::AsBytes(value));
  }
  Builder& PutText(uint16_t type, const std::string& text);
  Builder& PutFlag(uint16_t type) { return PutBytes(type, fw::AsBytes(type).first(0)); }
  Builder& PutBytes(uint16_t type, Bytes value);
  Builder& Nest(uint16_t type, const Builder& inner) { return PutBytes(type, inner.payload()); }

  Bytes bytes() const { return {bytes_.data(), fw::Load<nlmsghdr>(bytes_.data()).nlmsg_len}; }
  Bytes payload() const { return bytes().subspan(sizeof(nlmsghdr)); }

 private:
  nlmsghdr* Grow(size_t more);

  Datagram bytes_;
};

// The whole messages of a datagram, in order. They point into `bytes`.
std::vector<const nlmsghdr*> SplitMessages(const Datagram& bytes);

class Attributes {
 public:
  // `fixed_bytes` is the size of the header before them.
  Attributes(const nlmsghdr& message, size_t fixed_bytes);

  bool Has(uint16_t type) const { return all.contains(type); }
  template <class T>
  std::optional<T> Find(uint16_t type) const {
    const auto found = all.find(type);
    if (found == all.end()) return std::nullopt;
    Require(found->second.size() >= sizeof(T), ERANGE, "attribute %d is too short", type);
    return fw::Load<T>(found->second.data());
  }
  // Empty if there is none.
  std::string Text(uint16_t type) const;

  std::map<uint16_t, Bytes> all;
};

// The header before a message's attributes. Older programs send it short, and what is missing reads
// as zero.
template <class Header>
Header FixedHeader(const nlmsghdr& message) {
  Header header{};
  std::memcpy(&header, mnl_nlmsg_get_payload(&message),
              std::min(sizeof(header), mnl_nlmsg_get_payload_len(&message)));
  return header;
}

// The answer to one request.
class Reply {
 public:
  struct Socket {
    uint32_t port_id;
    bool takes_reasons;  // NETLINK_EXT_ACK is on.
  };
  // The least that a reader must be able to take in one piece, as in Linux.
  static constexpr size_t kDatagramBytes = 3776;

  Reply(const nlmsghdr& request, bool is_dump, Socket socket)
      : request_(request), is_dump_(is_dump), socket_(socket) {}

  bool is_dump() const { return is_dump_; }
  void Add(const Builder& message);
  // Ends a dump, or acknowledges a request that asks for it.
  void Finish();
  // Takes the place of all that was added.
  void FinishWith(const Errno& error);

  std::vector<Datagram> datagrams;

 private:
  void Append(const Builder& message, uint16_t flags, bool stands_alone);

  const nlmsghdr request_;
  const bool is_dump_;
  const Socket socket_;
};

}  // namespace wick::shim::netlink
