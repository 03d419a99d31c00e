#include "wick/internal/netlink/message.h"

namespace wick::shim::netlink {

Builder::Builder(uint16_t type) : bytes_(sizeof(nlmsghdr)) {
  mnl_nlmsg_put_header(bytes_.data())->nlmsg_type = type;
}

nlmsghdr* Builder::Grow(size_t more) {
  bytes_.resize(bytes().size() + sizeof(nlattr) + MNL_ALIGN(more));
  return reinterpret_cast<nlmsghdr*>(bytes_.data());
}

Builder& Builder::PutBytes(uint16_t type, Bytes value) {
  mnl_attr_put(Grow(value.size()), type, value.size(), value.data());
  return *this;
}

Builder& Builder::PutText(uint16_t type, const std::string& text) {
  mnl_attr_put_strz(Grow(text.size() + 1), type, text.c_str());
  return *this;
}

std::vector<const nlmsghdr*> SplitMessages(const Datagram& bytes) {
  std::vector<const nlmsghdr*> messages;
  int left = static_cast<int>(bytes.size());
  for (const auto* next = reinterpret_cast<const nlmsghdr*>(bytes.data());
       mnl_nlmsg_ok(next, left) && next->nlmsg_len <= bytes.size();
       next = mnl_nlmsg_next(next, &left)) {
    messages.push_back(next);
  }
  return messages;
}

Attributes::Attributes(const nlmsghdr& message, size_t fixed_bytes) {
  const size_t skipped = MNL_ALIGN(fixed_bytes), size = mnl_nlmsg_get_payload_len(&message);
  if (size <= skipped) return;
  const auto keep = [](const nlattr* each, void* self) {
    static_cast<Attributes*>(self)->all[mnl_attr_get_type(each)] = {
        static_cast<const uint8_t*>(mnl_attr_get_payload(each)), mnl_attr_get_payload_len(each)};
    return MNL_CB_OK;
  };
  mnl_attr_parse_payload(mnl_nlmsg_get_payload_offset(&message, skipped), size - skipped, keep,
                         this);
}

std::string Attributes::Text(uint16_t type) const {
  if (!Has(type)) return "";
  const Bytes text = all.at(type);
  return {text.begin(), std::ranges::find(text, 0)};
}

void Reply::Append(const Builder& message, uint16_t flags, bool stands_alone) {
  const Bytes bytes = message.bytes();
  if (stands_alone || datagrams.empty() ||
      datagrams.back().size() + bytes.size() > kDatagramBytes) {
    datagrams.emplace_back();
  }
  auto header = fw::Load<nlmsghdr>(bytes.data());
  header.nlmsg_flags = flags;
  header.nlmsg_seq = request_.nlmsg_seq;
  header.nlmsg_pid = socket_.port_id;
  Datagram& datagram = datagrams.back();
  fw::Store(&*datagram.insert(datagram.end(), bytes.begin(), bytes.end()), header);
}

void Reply::Add(const Builder& message) { Append(message, is_dump_ ? NLM_F_MULTI : 0, !is_dump_); }

void Reply::Finish() {
  if (is_dump_) {
    Append(Builder(NLMSG_DONE, 0), NLM_F_MULTI, /*stands_alone=*/true);
  } else if (request_.nlmsg_flags & NLM_F_ACK) {
    Append(Builder(NLMSG_ERROR, nlmsgerr{0, request_}), NLM_F_CAPPED, /*stands_alone=*/true);
  }
}

void Reply::FinishWith(const Errno& error) {
  datagrams.clear();
  Builder message(NLMSG_ERROR, nlmsgerr{-error.value, request_});
  const bool explains = socket_.takes_reasons && !error.reason.empty();
  if (explains) message.PutText(NLMSGERR_ATTR_MSG, error.reason);
  Append(message, NLM_F_CAPPED | (explains ? NLM_F_ACK_TLVS : 0), /*stands_alone=*/true);
}

}  // namespace wick::shim::netlink
