// KIND[=PROBABILITY|@N][:KEY=VALUE]..., with commas between faults.
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "wick/emu/faults.h"
#include "wick/fw/decode.h"
#include "wick/status_macros.h"

namespace wick::emu {
namespace {

using Text = absl::string_view;

template <class... Args>
absl::Status Mistake(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::InvalidArgumentError(absl::StrFormat(format, args...));
}

template <class T>
absl::Status ReadWhole(Text key, Text text, uint64_t low, uint64_t high, T& to) {
  uint64_t value = 0;
  const bool is_number = absl::ConsumePrefix(&text, "0x") ? absl::SimpleHexAtoi(text, &value)
                                                          : absl::SimpleAtoi(text, &value);
  if (!is_number || value < low || value > high)
    return Mistake("%s needs a number from %d to %d", key, low, high);
  to = static_cast<T>(value);
  return absl::OkStatus();
}

absl::Status ReadTime(Text key, Text text, Time& to) {
  absl::Duration duration;
  if (!absl::ParseDuration(text, &duration) || duration < absl::ZeroDuration() ||
      duration > absl::Hours(1000)) {
    return Mistake("%s needs a time, such as 50us, 10ms or 2s", key);
  }
  to = absl::ToChronoNanoseconds(duration);
  return absl::OkStatus();
}

absl::StatusOr<PacketFilter> ReadOpcode(Text text) {
  constexpr std::pair<Text, uint32_t> kRequests[] = {{"send", trait::kSend},
                                                     {"write", trait::kWrite},
                                                     {"read", trait::kRead},
                                                     {"atomic", trait::kAtomic}};
  const auto is_answer = [](const PacketInfo& packet) {
    return (packet.headers.traits() & trait::kResponse) != 0;
  };
  for (const auto& [name, kind] : kRequests) {
    if (text != name) continue;
    return [=, kind = kind](const PacketInfo& packet) {
      return !is_answer(packet) && (packet.headers.traits() & kind) != 0;
    };
  }
  if (text == "request") return std::not_fn(is_answer);
  if (text == "response") {
    return [=](const PacketInfo& packet) {
      return is_answer(packet) && packet.headers.operation() != Operation::kAck;
    };
  }
  if (text == "ack" || text == "nak") {
    return [wants_ack = text == "ack"](const PacketInfo& packet) {
      return packet.headers.operation() == Operation::kAck &&
             ((packet.headers.syndrome & aeth::kKindMask) == aeth::kAck) == wants_ack;
    };
  }
  uint8_t opcode = 0;
  if (!ReadWhole("", text, 0, 0xff, opcode).ok()) {
    return Mistake(
        "opcode needs send, write, read, atomic, request, response, ack, nak or a BTH's number");
  }
  return [opcode](const PacketInfo& packet) { return packet.headers.bth.opcode() == opcode; };
}

void Narrow(PacketFault& fault, const PacketFilter& further) {
  fault.filter = [before = fault.filter, further](const PacketInfo& packet) {
    return packet.frame.empty() && (!before || before(packet)) && further(packet);
  };
}

absl::Status ReadKey(Text key, Text value, PacketFault& fault) {
  using enum PacketFault::Action;
  if (key == "count") return ReadWhole(key, value, 1, UINT64_MAX, fault.count);
  if (key == "for" && (fault.action == kDelay || fault.action == kReorder))
    return ReadTime(key, value, fault.delay);
  if (key == "qp") {
    uint32_t qpn = 0;
    WICK_RETURN_IF_ERROR(ReadWhole(key, value, 0, fw::kQueueNumberMask, qpn));
    Narrow(fault, [qpn](const PacketInfo& packet) { return packet.headers.bth.dest_qpn() == qpn; });
  } else if (key == "opcode") {
    WICK_ASSIGN_OR_RETURN(const PacketFilter filter, ReadOpcode(value));
    Narrow(fault, filter);
  } else {
    return Mistake(
        "it has no '%s'; a packet's fault takes node, qp, opcode and count, and a delay 'for'",
        key);
  }
  return absl::OkStatus();
}

absl::Status ReadKey(Text key, Text value, DeviceFault& fault) {
  using enum DeviceFault::Kind;
  if (key == "for" && (fault.kind == kFlapLink || fault.kind == kLateCommand))
    return ReadTime(key, value, fault.delay);
  if (key == "at" && !fault.hits_commands() && fault.kind != kStuckInitializing)
    return ReadTime(key, value, fault.after);
  if (key == "count" && fault.hits_commands())
    return ReadWhole(key, value, 1, UINT64_MAX, fault.count);
  if (key == "status" && fault.kind == kFailCommand)
    return ReadWhole(key, value, 1, 0xff, fault.status);
  if (key != "command" || !fault.hits_commands()) {
    return Mistake(
        "it has no '%s'; %s", key,
        fault.hits_commands()
            ? "a command's fault takes node, command and count, fail 'status', and late 'for'"
            : "a device's fault takes node, and all but stuck 'at', and flap 'for'");
  }
  fault.opcode = fw::FindOpcode(absl::AsciiStrToUpper(value));
  if (fault.opcode || ReadWhole(key, value, 0, 0xffff, fault.opcode.emplace()).ok())
    return absl::OkStatus();
  return Mistake("no command is called %s", absl::AsciiStrToUpper(value));
}

// Either kind of fault has these three.
template <class AnyFault>
absl::Status ReadWhen(Text name, Text when, AnyFault& fault) {
  if (absl::ConsumePrefix(&when, "@")) {
    WICK_RETURN_IF_ERROR(ReadWhole("@", when, 1, UINT64_MAX, fault.skip));
    --fault.skip;
    fault.count = 1;
    return absl::OkStatus();
  }
  if (!absl::ConsumePrefix(&when, "=") || !absl::SimpleAtod(when, &fault.probability) ||
      !(fault.probability >= 0 && fault.probability <= 1)) {
    return Mistake("it needs a probability from 0 to 1, as in %s=0.01, or a place, as in %s@5",
                   name, name);
  }
  fault.count = UINT64_MAX;
  return absl::OkStatus();
}

absl::Status ReadHead(Text head, Fault& fault) {
  using enum PacketFault::Action;
  using enum DeviceFault::Kind;
  using namespace std::chrono_literals;
  const std::pair<Text, decltype(fault.what)> kinds[] = {
      {"drop", PacketFault{kDrop}},
      {"delay", PacketFault{kDelay}},
      {"duplicate", PacketFault{kDuplicate}},
      {"reorder", PacketFault{kReorder}},
      {"corrupt", PacketFault{kCorrupt}},
      {"mark", PacketFault{kMark}},
      {"fail", DeviceFault{kFailCommand}},
      {"hang", DeviceFault{kHangCommand}},
      {"late", DeviceFault{.kind = kLateCommand, .delay = 1s}},
      {"flap", DeviceFault{.kind = kFlapLink, .delay = 100ms}},
      {"fatal", DeviceFault{kTripHealth}},
      {"stall", DeviceFault{kStallHealth}},
      {"vanish", DeviceFault{kVanish}},
      {"stuck", DeviceFault{kStuckInitializing}}};
  const Text name = head.substr(0, head.find_first_of("=@")), when = head.substr(name.size());
  const auto* known = std::ranges::find(kinds, name, [](const auto& each) { return each.first; });
  if (known == std::end(kinds)) {
    return Mistake("unknown fault '%s'; the faults are %s", name,
                   absl::StrJoin(kinds, ", ", [](std::string* out, const auto& each) {
                     out->append(std::string(each.first));
                   }));
  }
  fault.what = known->second;
  if (auto* packet = std::get_if<PacketFault>(&fault.what)) return ReadWhen(name, when, *packet);
  auto& device = std::get<DeviceFault>(fault.what);
  if (when.empty()) return absl::OkStatus();
  return device.hits_commands() ? ReadWhen(name, when, device)
                                : Mistake("it takes a time, as in %s:at=2s", name);
}

absl::Status ReadFault(Fault& fault) {
  const std::vector<Text> parts = absl::StrSplit(fault.text, ':');
  WICK_RETURN_IF_ERROR(ReadHead(parts[0], fault));
  for (const Text part : std::span(parts).subspan(1)) {
    const std::pair<Text, Text> setting = absl::StrSplit(part, absl::MaxSplits('=', 1));
    WICK_RETURN_IF_ERROR(
        setting.first == "node"
            ? ReadWhole("node", setting.second, 1, 0xbffe, fault.node.emplace())
            : std::visit([&](auto& what) { return ReadKey(setting.first, setting.second, what); },
                         fault.what));
  }
  if (auto* packet = std::get_if<PacketFault>(&fault.what); packet != nullptr && fault.node) {
    packet->filter = [before = packet->filter, node = *fault.node](const PacketInfo& each) {
      return each.source_node == node && (!before || before(each));
    };
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Fault>> ParseFaults(std::string_view spec) {
  std::string plain = absl::AsciiStrToLower(std::string(spec));
  std::erase_if(plain, absl::ascii_isspace);
  std::vector<Fault> faults;
  for (const Text item : absl::StrSplit(plain, ',')) {
    const absl::Status status = ReadFault(faults.emplace_back(Fault{std::string(item)}));
    if (!status.ok()) return Mistake("the fault '%s' is wrong: %s", item, status.message());
  }
  return faults;
}

}  // namespace wick::emu
