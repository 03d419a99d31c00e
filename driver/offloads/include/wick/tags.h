// Tag matching: the adapter puts each message into the buffer that waits for its tag.
#pragma once

#include "wick/driver/qp.h"

namespace wick {
namespace internal {
struct TagQueueState;
}

struct Tag {
  uint64_t value = 0;
  uint32_t context = 0;  // The receiver gets it, and so does the sender of a rendezvous at its end.
};

// SendTagged and SendRendezvous need an RC QP whose peer is on a TagQueue.
PostResult SendTagged(Qp& qp, Tag tag, const Sge& payload, const PostOptions& options = {});
// The peer reads the data, which must stay as it is until a message of the kind kFinished comes.
PostResult SendRendezvous(Qp& qp, Tag tag, RemoteAddress data, uint32_t length,
                          const PostOptions& options = {});

struct TagCompletion {
  enum class Kind : uint8_t {
    kMatched,  // The data is in the buffer.
    // A rendezvous has matched, but the buffer is too short or the QP has a send queue. The buffer
    // then holds the fw::RendezvousHeader, and the program must read and answer.
    kLeftToRead,
    kUnexpected,
    kFinished,  // The peer has read a rendezvous's data.
    kUntagged,  // A plain send that starts with no tag header.
    kCanceled,  // By Cancel, or because the message's QP has failed.
    kFailed,    // A message without a tag's buffer, as `syndrome` says.
  };

  Kind kind = Kind::kMatched;
  // The id that Expect was given. An unexpected message has one if that call came too late for the
  // adapter; its buffer is then withdrawn, and still empty.
  std::optional<uint64_t> id{};
  Tag tag{};
  uint32_t qpn = 0;
  uint32_t length = 0;
  Bytes payload{};                        // In the queue's own buffer, until the next poll.
  std::optional<RemoteAddress> source{};  // Of an unexpected rendezvous.
  fw::Syndrome syndrome = fw::Syndrome::kNone;
};

struct TagQueueOptions {
  uint32_t tags = 63;  // How many buffers may wait: up to DeviceInfo::max_tags.
  // The queue's own buffers, for messages that match nothing.
  uint32_t depth = 256;
  uint32_t max_message_bytes = 8192;
};

// It belongs to one thread, as do the QPs on it.
class TagQueue : public internal::Handle<internal::TagQueueState> {
 public:
  static absl::StatusOr<TagQueue> Create(const Pd& pd, const TagQueueOptions& options = {});

  // An RC QP whose receives come here. With a send_depth of zero it carries out rendezvous.
  absl::StatusOr<Qp> CreateQp(const Cq& send_cq, QpOptions options = {}) const;

  // The oldest buffer gets a message whose tag equals its own in the bits of its mask.
  PostResult Expect(uint64_t tag, uint64_t mask, const Sge& buffer, uint64_t id);
  // Its completion is kCanceled, unless a message takes it first. False if no such buffer waits.
  bool Cancel(uint64_t id);

  std::optional<TagCompletion> Poll();
  absl::StatusOr<TagCompletion> Wait(absl::Duration timeout);

 private:
  using Handle::Handle;
};

}  // namespace wick
