#include "packets.h"

#include <map>

#include "absl/strings/str_join.h"
#include "wick/emu/frame.h"
#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"
#include "wick/gid.h"
#include "wick/internal/wire/congestion_marks.h"

namespace wick::tool {
namespace {

using emu::Service;
using emu::TransportHeaders;
namespace aeth = emu::aeth;
namespace trait = emu::trait;

std::string NameOfOpcode(const TransportHeaders& headers) {
  constexpr const char* kServices[] = {"RC", "UC", "DC", "UD", "CNP", "XRC"};
  // clang-format off
  constexpr const char* kOperations[] = {
      "send first", "send middle", "send last", "send last with immediate", "send",
      "send with immediate", "write first", "write middle", "write last",
      "write last with immediate", "write", "write with immediate", "read request",
      "read response first", "read response middle", "read response last", "read response",
      "acknowledge", "atomic acknowledge", "compare and swap", "fetch and add", "connect",
      "send last with invalidate", "send with invalidate", "masked compare and swap",
      "masked fetch and add", "disconnect"};
  // clang-format on
  if (headers.service() == Service::kCnp) return "congestion notification";
  return absl::StrFormat("%s %s", kServices[headers.bth.opcode() >> 5],
                         kOperations[static_cast<size_t>(headers.operation())]);
}

// Null unless it is a NAK.
const char* NameOfNak(const TransportHeaders& headers) {
  if ((headers.traits() & trait::kAeth) == 0) return nullptr;
  if ((headers.syndrome & aeth::kKindMask) == aeth::kAck) return nullptr;
  if ((headers.syndrome & aeth::kKindMask) == aeth::kRnrNak) return "receiver not ready (RNR)";
  const bool is_dc = headers.service() == Service::kDc;
  switch (headers.syndrome) {
    case aeth::kSequenceNak: return "PSN sequence error";
    case aeth::kInvalidRequestNak: return "invalid request";
    case aeth::kAccessNak: return "remote access error";
    case aeth::kOperationNak: return "remote operation error";
    default: return is_dc && headers.syndrome == aeth::kConnected ? nullptr : "a reserved code";
  }
}

std::string AddressOf(emu::Framing framing, uint16_t lid, const Gid& gid) {
  return LinkOf(framing) == emu::LinkType::kInfiniBand ? absl::StrFormat("LID %d", lid)
                                                       : FormatGid(gid);
}

class PacketLister {
 public:
  PacketLister(const DecodeOptions& options, JsonList* json) : options_(options), json_(json) {}

  void Add(emu::LinkType link, const emu::CapturedFrame& frame) {
    if (++frames_ == 1) start_ = frame.time;
    // A frame that was captured only in part still has its headers.
    const bool is_whole = frame.bytes.size() >= frame.size_on_wire;
    if (!is_whole) {
      filled_.assign(frame.bytes.begin(), frame.bytes.end());
      filled_.resize(std::min(frame.size_on_wire, emu::PlainFrame::kMaxBytes));
    }
    using enum emu::ParsedFrame::Verdict;
    const emu::ParsedFrame parsed(link, is_whole ? frame.bytes : Bytes(filled_));
    if (parsed.verdict() == kNotRdma) return;
    Json item = {{"frame", frames_}, {"nanos", frame.time.count()}};
    if (parsed.verdict() == kMalformed) {
      item.update(
          {{"title", "a packet that is malformed, or of an unknown opcode"}, {"malformed", true}});
    } else {
      Describe(parsed.packet(), item);
      if (is_whole && parsed.verdict() != kGood) item["bad_crc"] = true;
    }
    ++packets_;
    Show(item);
  }

  void Summarize() const {
    if (json_ != nullptr) {
      absl::PrintF("\n  \"frames\": %d, \"naks\": %d, \"retransmissions\": %d,", frames_, naks_,
                   retransmissions_);
      absl::PrintF(" \"marks\": %d, \"notifications\": %d,", marks_, notifications_);
    } else {
      absl::PrintF("RDMA packets: %d of %d frames. NAKs: %d. Retransmissions: %d.\n", packets_,
                   frames_, naks_, retransmissions_);
      if (marks_ + notifications_ != 0)
        absl::PrintF("Marks of congestion: %d. Notifications: %d.\n", marks_, notifications_);
    }
  }

 private:
  // The two ends, the QP, DC's connection, and whether these are responses.
  using Flow = std::tuple<std::string, std::string, uint32_t, uint32_t, bool>;

  void Describe(const emu::Packet& packet, Json& item) {
    TransportHeaders headers;
    ReadTransport(packet, headers);
    const emu::Route route = ParseRoute(packet);
    const uint32_t traits = headers.traits();
    const std::string from = AddressOf(route.framing, route.slid, route.sgid);
    const std::string to = AddressOf(route.framing, route.dlid, route.dgid);
    item.update({{"from", from},
                 {"to", to},
                 {"title", NameOfOpcode(headers)},
                 {"qp", headers.bth.dest_qpn()},
                 {"psn", headers.bth.psn()},
                 {"bytes", packet.payload_size}});
    if (traits & (trait::kReth | trait::kAtomicEth)) {
      item.update({{"address", headers.address}, {"rkey", headers.rkey}});
    }
    if (traits & trait::kReth) item["length"] = headers.length;
    if (traits & trait::kImmediate) item["immediate"] = headers.immediate;
    const bool is_infiniband = LinkOf(packet.framing) == emu::LinkType::kInfiniBand;
    if (emu::internal::IsMarkedCongested(packet)) {
      item[is_infiniband ? "fecn" : "ecn"] = true;
      ++marks_;
    }
    if (headers.bth.becn()) item["becn"] = true;
    if (headers.service() == Service::kCnp) ++notifications_;
    if (const char* nak = NameOfNak(headers)) {
      item["nak"] = nak;
      ++naks_;
    }
    const bool is_retried =
        headers.service() != Service::kUd && headers.service() != Service::kUc &&
        (traits & (trait::kSend | trait::kWrite | trait::kRead | trait::kAtomic));
    const Flow flow = {from, to, headers.bth.dest_qpn(), headers.dc.initiator_id(),
                       (traits & trait::kResponse) != 0};
    if (is_retried && IsBehind(flow, headers.bth.psn())) {
      item["retransmission"] = true;
      ++retransmissions_;
    }
  }

  bool IsBehind(const Flow& flow, uint32_t psn) {
    const auto [highest, is_first] = highest_psns_.try_emplace(flow, psn);
    if (!is_first && emu::PsnDistance(psn, highest->second) <= 0) return true;
    highest->second = psn;
    return false;
  }

  void Show(const Json& item) const {
    std::vector<std::string> remarks;
    if (item.contains("nak")) remarks.push_back("NAK: " + item["nak"].get<std::string>());
    if (item.contains("retransmission")) remarks.emplace_back("retransmission");
    if (item.contains("bad_crc")) remarks.emplace_back("bad CRC");
    if (options_.errors && remarks.empty() && !item.contains("malformed")) return;
    for (const auto& [key, name] :
         {std::pair{"ecn", "ECN mark"}, {"fecn", "FECN"}, {"becn", "BECN"}}) {
      if (item.contains(key)) remarks.emplace_back(name);
    }
    if (options_.qp && item.value("qp", Json()) != *options_.qp) return;
    if (json_ != nullptr) return json_->Add(item);
    absl::PrintF("%d %.9f", frames_,
                 static_cast<double>(item["nanos"].get<int64_t>() - start_.count()) / 1e9);
    if (item.contains("from")) {
      absl::PrintF(" %s > %s", item["from"].get<std::string>(), item["to"].get<std::string>());
    }
    absl::PrintF(" %s", item["title"].get<std::string>());
    for (const char* key : {"qp", "psn", "address", "rkey", "immediate"}) {
      if (item.contains(key)) absl::PrintF(" %s=%#x", key, item[key].get<uint64_t>());
    }
    for (const char* key : {"length", "bytes"}) {
      if (item.contains(key)) absl::PrintF(" %s=%d", key, item[key].get<uint64_t>());
    }
    absl::PrintF("%s%s\n", remarks.empty() ? "" : "  <- ", absl::StrJoin(remarks, ", "));
  }

  const DecodeOptions& options_;
  JsonList* const json_;
  emu::Time start_{};
  uint64_t frames_ = 0, packets_ = 0, naks_ = 0, retransmissions_ = 0;
  uint64_t marks_ = 0, notifications_ = 0;
  std::vector<uint8_t> filled_;
  std::map<Flow, uint32_t> highest_psns_;
};

}  // namespace

absl::Status ListPackets(emu::CaptureReader& capture, const DecodeOptions& options,
                         JsonList* json) {
  if (!options.kinds.empty() || options.node || options.command) {
    return absl::InvalidArgumentError("of the filters, a capture takes only --qp and --errors");
  }
  if (json != nullptr) json->Open("\"packets\"");
  PacketLister lister(options, json);
  emu::CapturedFrame frame;
  absl::StatusOr<bool> has_frame;
  while ((has_frame = capture.Read(frame)).value_or(false) && ferror(stdout) == 0) {
    lister.Add(capture.link(), frame);
  }
  if (json != nullptr) json->Close();
  lister.Summarize();
  return has_frame.status();
}

}  // namespace wick::tool
