#include "wick/emu/replay.h"

#include <linux/if_ether.h>

#include "absl/strings/str_format.h"
#include "wick/internal/wire/frame_headers.h"
#include "wick/internet.h"
#include "wick/status_macros.h"

namespace wick::emu {
namespace {

// With the FCS, the preamble and the gap.
Time TimeOnLink(size_t frame_bytes) {
  constexpr size_t kOverheadBytes = 24, kBitsPerNanosecond = 100;
  return Time(((frame_bytes + kOverheadBytes) * 8 + kBitsPerNanosecond - 1) / kBitsPerNanosecond);
}

}  // namespace

absl::StatusOr<Pace> ParsePace(std::string_view name) {
  if (name == "virtual") return Pace::kVirtual;
  if (name == "captured") return Pace::kCaptured;
  if (name == "full") return Pace::kFull;
  return absl::InvalidArgumentError(
      absl::StrFormat("there is no pace '%s'; give virtual, captured or full", name));
}

absl::StatusOr<std::shared_ptr<Replay>> Replay::Open(const std::string& path,
                                                     const ReplayOptions& options) {
  WICK_ASSIGN_OR_RETURN(auto reader, CaptureReader::Open(path));
  if (reader->link() != LinkType::kRoce) {
    return absl::InvalidArgumentError(path + " holds InfiniBand frames in ERF, not Ethernet");
  }
  std::shared_ptr<Replay> replay(new Replay(std::move(reader), options));
  replay->Read();
  return replay;
}

void Replay::Read() {
  CapturedFrame next;
  const absl::StatusOr<bool> has_frame = reader_->Read(next);
  status_ = has_frame.status();
  has_frame_ = has_frame.value_or(false);
  if (!has_frame_) return;
  captured_ = next.time;
  frame_.assign(next.bytes.begin(), next.bytes.end());
  // Any size above the limit is refused alike, so there is no need to allocate more.
  const size_t whole = std::min<size_t>(next.size_on_wire, PlainFrame::kMaxBytes);
  is_cut_short_ = next.size_on_wire > frame_.size();
  const size_t least = options_.pad ? wick::internal::kShortestFrame : 0;
  frame_.resize(std::clamp<size_t>(frame_.size(), std::max(whole, least), PlainFrame::kMaxBytes));
  lacks_destination_ = next.lacks_destination;
  if (lacks_destination_) fw::Store(frame_.data(), port_);
  CheckChecksums();
}

void Replay::CheckChecksums() {
  is_stale_ = false;
  if (frame_.size() < ETH_HLEN || is_cut_short_) return;
  const internal::FrameHeaders headers = internal::Dissect(frame_);
  if (!headers.length_fits) return;
  const bool is_network_stale = !NetworkHeaderHolds(frame_, headers);
  const bool is_transport_stale = headers.transport != 0 && !TransportHeaderHolds(frame_, headers);
  is_stale_ = is_network_stale || is_transport_stale;
  if (options_.mend_checksums && is_network_stale) FillNetworkChecksum(frame_, headers);
  if (options_.mend_checksums && is_transport_stale) FillTransportChecksum(frame_, headers);
}

void Replay::Start(Time now, const Mac& port) {
  port_ = port;
  if (has_frame_ && lacks_destination_) fw::Store(frame_.data(), port_);
  Start(now);
}

void Replay::Start(Time now) {
  if (!has_frame_) return;
  due_ = options_.pace == Pace::kVirtual ? std::max(now, captured_) : now;
  shift_ = due_ - captured_;
}

void Replay::Next() {
  const Time link_is_free = due_ + TimeOnLink(frame_.size());
  ++played_;
  cut_short_ += is_cut_short_ ? 1 : 0;
  stale_ += is_stale_ ? 1 : 0;
  Read();
  // A frame whose time lies before the last one's keeps its place.
  due_ = !has_frame_                    ? kNever
         : options_.pace == Pace::kFull ? link_is_free
                                        : std::max(due_, captured_ + shift_);
}

}  // namespace wick::emu
