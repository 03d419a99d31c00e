#include "absl/strings/str_format.h"
#include "bsfs.h"
#include "encryption_key_state.h"
#include "wick/internal/objects/qp_state.h"

namespace wick {

struct internal::BlockKeyState : Child {
  BlockKeyState() = default;
  BlockKeyState(const BlockKeyState&) = delete;
  ~BlockKeyState() {
    if (key) device->signature_errors.erase(key->key >> 8);
  }

  std::shared_ptr<PdState> pd;
  NewObject memory_psv, wire_psv;  // Null on an adapter without signatures.
  std::shared_ptr<KeyState> key;
  BlockFormat format;  // The latest.
  // The adapter reports an error only while its own count differs from the one that Map gave it.
  uint32_t errors = 0;
};

namespace {

absl::StatusOr<internal::NewObject> CreatePsv(const Pd& pd) {
  fw::CreatePsv::Reply reply;
  WICK_ASSIGN_OR_RETURN(auto object,
                        StateOf(pd)->device->channel->Create(
                            fw::AsBytes(fw::CreatePsv().set_num_psv(1).set_pd(pd.number())),
                            fw::AsMutableBytes(reply)));
  return internal::NewObject{std::move(object), reply.psv0_index()};
}

SignatureError ErrorOf(const fw::SignatureCqe& cqe, const BlockFormat& format) {
  using enum SignatureError::Part;
  const Signature side = (cqe.is_in_memory() ? format.memory : format.wire).value_or(Signature());
  const auto part = cqe.bad_guard() ? kGuard : cqe.bad_app_tag() ? kApplicationTag : kReferenceTag;
  const auto value = [&](uint64_t high, uint64_t low) {
    if (!internal::IsDif(side))
      return side.field_bytes() == sizeof(uint64_t) ? high << 32 | low : high;
    return part == kGuard ? high >> 16 : part == kApplicationTag ? high & UINT16_MAX : low;
  };
  const uint64_t stride = side.block_bytes + side.field_bytes(), block = cqe.err_offset() / stride;
  return {part,
          cqe.is_in_memory(),
          block,
          block * stride,
          value(cqe.expected_high(), cqe.expected_low()),
          value(cqe.actual_high(), cqe.actual_low())};
}

}  // namespace

absl::Status SignatureError::status() const {
  constexpr const char* kParts[] = {"guard", "application tag", "reference tag"};
  return absl::DataLossError(absl::StrFormat("block %d %s, at byte %d, has the %s %#x, not %#x",
                                             block, is_in_memory ? "in memory" : "on the wire",
                                             offset, kParts[static_cast<uint8_t>(part)], actual,
                                             expected));
}

absl::StatusOr<BlockKey> BlockKey::Create(const Pd& pd, uint32_t max_pieces) {
  constexpr uint32_t kMostPieces = (fw::kMaxWqeBytes - BlockKeyRequestBytes(0)) / fw::kSegmentBytes;
  const auto& device = StateOf(pd)->device;
  const DeviceInfo& info = device->info;
  WICK_RETURN_IF_ERROR(
      internal::CheckOffered(info.signatures || info.encryption, "signatures or encryption"));
  WICK_RETURN_IF_ERROR(internal::CheckRange("max_pieces", max_pieces, 1, kMostPieces));
  const internal::Lock lock(device->mutex);
  BlockKey key(internal::MakeState<internal::BlockKeyState>(device));
  internal::BlockKeyState& state = *key.state_;
  state.pd = StateOf(pd);
  if (info.signatures) {
    WICK_ASSIGN_OR_RETURN(state.memory_psv, CreatePsv(pd));
    WICK_ASSIGN_OR_RETURN(state.wire_psv, CreatePsv(pd));
  }
  WICK_ASSIGN_OR_RETURN(state.key,
                        internal::CreateFreeKey(pd, max_pieces, /*peer_may_invalidate=*/true,
                                                info.encryption ? 2 : 1, info.encryption));
  // CQs keep errors only for the keys that have an entry here.
  device->signature_errors[key.key() >> 8];
  return key;
}

uint32_t BlockKey::key() const { return state_->key->key; }

PostResult BlockKey::Map(Qp& qp, std::span<const Sge> pieces, const BlockFormat& format,
                         Access access, const PostOptions& options) {
  internal::BlockKeyState& state = *state_;
  const auto signature = internal::SignatureBsfOf(format, state.device->caps,
                                                  state.memory_psv.number, state.wire_psv.number);
  if (!signature || ((format.memory || format.wire) && !state.device->info.signatures))
    return PostResult::kBadFormat;
  std::optional<fw::CryptoBsf> crypto;
  if (const auto& encryption = format.encryption) {
    if (encryption->key != nullptr && StateOf(*encryption->key)->pd == state.pd) {
      crypto = internal::CryptoBsfOf(format, *encryption, StateOf(*encryption->key)->number);
    }
    if (!crypto) return PostResult::kBadFormat;
  }
  std::array<fw::PsvSegment, 2> psvs;
  size_t count = 0;
  if (format.memory)
    psvs[count++] = internal::PsvSegmentOf(*format.memory, state.memory_psv.number);
  if (format.wire) psvs[count++] = internal::PsvSegmentOf(*format.wire, state.wire_psv.number);
  if (qp.send_room() <= count) return PostResult::kQueueFull;

  // An error that was never taken is of the old mapping, but still counts. A refused post keeps it.
  const bool has_error = [&] {
    const internal::Lock lock(state.device->mutex);
    return state.device->signature_errors[key() >> 8].has_value();
  }();
  const struct {
    fw::SignatureBsf signature;
    fw::CryptoBsf crypto;
  } bsfs = {*signature, crypto.value_or(fw::CryptoBsf())};
  const auto context =
      internal::MappedContext(access, 0, 0)
          .set_bsf_en(true)
          .set_expected_sigerr_count((state.errors + (has_error ? 1 : 0)) % 2 == 0);
  const PostOptions leading = {
      .id = options.id, .signaled = false, .fenced = options.fenced, .more = true};
  PostResult result = qp.MapPieces(
      key(), pieces, context, fw::umr_mask::kBsfEnable | fw::umr_mask::kSignatureErrors,
      fw::AsBytes(bsfs).first(crypto ? sizeof(bsfs) : sizeof(bsfs.signature)),
      count == 0 ? options : leading);
  if (result == PostResult::kOk && has_error) TakeError();
  for (size_t i = 0; i < count && result == PostResult::kOk; ++i) {
    PostOptions each = i + 1 == count ? options : leading;
    each.fenced = true;  // The UMR must have taken effect.
    result = qp.PostRaw(fw::WqeOpcode::kSetPsv, 0, fw::AsBytes(psvs[i]), each);
  }
  if (result == PostResult::kOk) state.format = format;
  return result;
}

std::optional<SignatureError> BlockKey::TakeError() {
  const internal::Lock lock(state_->device->mutex);
  const auto cqe = std::exchange(state_->device->signature_errors[key() >> 8], std::nullopt);
  if (!cqe) return std::nullopt;
  ++state_->errors;
  return ErrorOf(std::bit_cast<fw::SignatureCqe>(*cqe), state_->format);
}

}  // namespace wick
