#include "path_queries.h"

#include <thread>

#include "wick/cm_messages.h"
#include "wick/emu/transport_headers.h"
#include "wick/internal/network/opensm_dumps.h"
#include "wick/internal/shared_fabric/member.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

namespace mad = internal::mad;

class PathAsker {
 public:
  PathAsker(emu::internal::Member& member, const mad::PortInfo& port)
      : member_(member), port_(port) {}

  // The records of all paths from that LID, which come in many segments.
  absl::StatusOr<std::vector<mad::PathRecord>> PathsFrom(uint16_t slid) {
    constexpr uint32_t kWindow = 32;
    constexpr uint8_t kMostPaths = 0x7f;
    const auto request = mad::Mad()
                             .set_base_version(1)
                             .set_management_class(mad::kAdministration)
                             .set_class_version(2)
                             .set_method(mad::kGetTable)
                             .set_transaction(uint64_t{member_.id()} << 16 | ++asked_)
                             .set_agent(member_.block() << internal::cm::kProcessShift)
                             .set_attribute(mad::kPathRecord)
                             .set_components(mad::component::kSlid | mad::component::kPaths)
                             .set_record(mad::Recast<fw::ByteArray<200>>(
                                 mad::PathRecord().set_slid(slid).set_paths(kMostPaths)));
    Send(request);
    std::vector<uint8_t> bytes;
    for (uint32_t number = 1, window = 1;; ++number) {
      WICK_ASSIGN_OR_RETURN(const mad::Mad segment, Await(request.transaction(), number));
      if (segment.status() != mad::kFine)
        return absl::UnavailableError("the subnet administrator refuses to list paths");
      const uint32_t end =
          segment.is_last() ? mad::kRmppHeaderEnd + segment.length_or_window() : mad::kBytes;
      const Bytes data =
          fw::AsBytes(segment).first(std::clamp(end, mad::kRecordsStart, mad::kBytes));
      bytes.insert(bytes.end(), data.begin() + mad::kRecordsStart, data.end());
      if (number == window || segment.is_last()) {
        window = number + kWindow;
        Send(mad::Mad(segment)
                 .set_method(mad::kGetTable)
                 .set_rmpp_type(mad::kAck)
                 .set_is_first(false)
                 .set_is_last(false)
                 .set_length_or_window(window));
      }
      if (!segment.is_last()) continue;
      std::vector<mad::PathRecord> records;
      const size_t stride = std::max<size_t>(8 * segment.record_words(), sizeof(mad::PathRecord));
      for (size_t at = 0; at + stride <= bytes.size(); at += stride)
        records.push_back(fw::Load<mad::PathRecord>(&bytes[at]));
      return records;
    }
  }

 private:
  void Send(const mad::Mad& mad) {
    const Bytes payload = fw::AsBytes(mad);
    emu::Packet packet{};
    packet.payload = {&payload, 1};
    packet.payload_size = mad::kBytes;
    emu::RouteHeader(
        {.dlid = port_.manager_lid(), .slid = port_.lid(), .service_level = port_.manager_sl()})
        .CopyTo(packet);
    emu::TransportHeaders headers;
    headers.bth = emu::Bth()
                      .set_opcode(emu::MakeOpcode(emu::Service::kUd, emu::Operation::kSendOnly))
                      .set_pkey(0xffff)
                      .set_dest_qpn(internal::cm::kManagementQpn);
    headers.qkey = mad::kGeneralQkey;
    headers.source_qpn = internal::cm::kManagementQpn;
    emu::WriteTransport(headers, packet);
    emu::SealRoute(packet);
    member_.Send(packet);
  }

  absl::StatusOr<mad::Mad> Await(uint64_t transaction, uint32_t number) {
    using namespace std::chrono_literals;
    const emu::Time deadline = member_.directory().Now() + 10s;
    while (true) {
      for (; !arrived_.empty(); arrived_.pop_front()) {
        const mad::Mad& next = arrived_.front();
        if (next.transaction() == transaction && mad::IsResponse(next) &&
            (next.status() != mad::kFine || next.segment() == number))
          return next;
      }
      const emu::Time now = member_.directory().Now();
      if (now > deadline) return absl::UnavailableError("the subnet administrator does not answer");
      member_.Tick(now);
      member_.Receive([this](const emu::Packet& packet) {
        if (packet.payload.size() == 1 && packet.payload_size == mad::kBytes)
          arrived_.push_back(fw::Load<mad::Mad>(packet.payload[0].data()));
      });
      member_.Finish();
      if (arrived_.empty()) std::this_thread::sleep_for(100us);
    }
  }

  emu::internal::Member& member_;
  const mad::PortInfo port_;
  uint16_t asked_ = 0;
  std::deque<mad::Mad> arrived_;
};

absl::Status AskInSubnet(const emu::internal::SharedFabric& fabric,
                         const emu::internal::Subnet& subnet, const std::vector<uint32_t>& senders,
                         emu::internal::LevelTable& table) {
  const auto runs_manager = [&](uint32_t port) {
    return (subnet.ports[port].info.capability_mask() & mad::kIsManager) != 0;
  };
  if (std::ranges::none_of(senders, runs_manager))
    return absl::UnavailableError("no subnet manager is running");
  // A guest shares its node with nobody.
  for (const uint32_t seat : senders) {
    if (!subnet.NodeAt(seat).IsHost()) continue;
    const auto member = emu::internal::Member::Join(
        fabric.folder(), {0, subnet.PortIdOf(seat), emu::internal::message::Role::kProcess},
        emu::PrintReport);
    if (!member.ok()) continue;
    PathAsker asker(**member, subnet.ports[seat].info);
    for (const uint32_t from : senders) {
      WICK_ASSIGN_OR_RETURN(const auto records, asker.PathsFrom(subnet.ports[from].info.lid()));
      for (const mad::PathRecord& record : records) table.Set(from, record.dlid(), record.sl());
    }
    return absl::OkStatus();
  }
  return absl::UnavailableError("no host is free to ask the subnet administrator");
}

}  // namespace

absl::StatusOr<emu::internal::PathLevels> AskForLevels(const emu::internal::SharedFabric& fabric,
                                                       const emu::internal::Subnet& subnet) {
  std::vector<std::vector<uint32_t>> senders(subnet.subnet_count());
  for (const uint32_t port : subnet.end_ports()) {
    if (!subnet.IsSwitch(port) && subnet.IsActive(port))
      senders[subnet.ports[port].subnet].push_back(port);
  }
  emu::internal::LevelTable table(subnet);
  for (const std::vector<uint32_t>& each : senders) {
    if (!each.empty()) WICK_RETURN_IF_ERROR(AskInSubnet(fabric, subnet, each, table));
  }
  return std::move(table).Finish("as the subnet administrator gives them");
}

}  // namespace wick::tool
