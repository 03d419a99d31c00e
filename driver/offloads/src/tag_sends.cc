#include "wick/fw/tags.h"
#include "wick/tags.h"

namespace wick {
namespace {

fw::TagHeader HeaderOf(fw::TagProtocol protocol, Tag tag) {
  return fw::TagHeader().set_protocol(protocol).set_app_ctx(tag.context).set_tag(tag.value);
}

}  // namespace

PostResult SendTagged(Qp& qp, Tag tag, const Sge& payload, const PostOptions& options) {
  const struct Segments {
    fw::InlineHeader size;
    fw::TagHeader header;
    std::array<uint32_t, 3> padding;
    fw::DataSegment data;
  } segments = {fw::InlineHeader().set_is_inline(true).set_byte_count(sizeof(fw::TagHeader)),
                HeaderOf(fw::TagProtocol::kEager, tag),
                {},
                fw::DataSegment()
                    .set_byte_count(payload.length)
                    .set_lkey(payload.lkey)
                    .set_addr(payload.address)};
  if (payload.length > INT32_MAX / 2) return PostResult::kBadLength;
  // An empty buffer is left out, since a count of zero would mean 2 GiB.
  return qp.PostRaw(options.immediate ? fw::WqeOpcode::kSendImmediate : fw::WqeOpcode::kSend, 0,
                    fw::AsBytes(segments).first(payload.length != 0 ? sizeof(segments)
                                                                    : offsetof(Segments, data)),
                    options);
}

PostResult SendRendezvous(Qp& qp, Tag tag, RemoteAddress data, uint32_t length,
                          const PostOptions& options) {
  const struct {
    fw::TagHeader header;
    fw::RendezvousHeader source;
  } request = {HeaderOf(fw::TagProtocol::kRendezvous, tag),
               fw::RendezvousHeader().set_va(data.address).set_rkey(data.rkey).set_len(length)};
  return qp.Send(Inline(&request, sizeof(request)), options);
}

}  // namespace wick
