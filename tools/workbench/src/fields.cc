#include "wick/internal/workbench/fields.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "wick/fw/bar.h"
#include "wick/fw/decode.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/protection.h"
#include "wick/fw/steering.h"
#include "wick/fw/tags.h"
#include "wick/trace/recorder.h"

namespace wick::tool {
namespace {

using fw::internal::Sense;
using fw::internal::SenseOf;
using trace::Kind;

// `list` has a space on both sides of each name.
bool IsIn(std::string_view list, std::string_view name) {
  for (size_t at = 0; (at = list.find(name, at + 1)) != std::string_view::npos;) {
    if (list[at - 1] == ' ' && list[at + name.size()] == ' ') return true;
  }
  return false;
}

class Lister {
 public:
  explicit Lister(const trace::Record& record) : record_(record), end_(record.body.size()) {}

  std::vector<NamedField> List() && {
    switch (record_.kind) {
      case Kind::kCommand: OfCommand(); break;
      case Kind::kEvent: OfEvent(); break;
      case Kind::kDoorbell: OfDoorbell(); break;
      case Kind::kSend: OfSend(); break;
      case Kind::kReceive: OfReceive(); break;
      case Kind::kCompletion: OfCompletion(); break;
      default: break;
    }
    return std::move(fields_);
  }

 private:
  // With `only`, the other fields of the layout are left out, since they share its bits.
  void Add(std::string_view part, const fw::Layout& layout, size_t offset,
           std::string_view only = {}, std::array<std::string_view, 3> groups = {}) {
    for (fw::Field field : layout.fields) {
      if (!only.empty() && !IsIn(only, field.name)) continue;
      field.first_bit += offset * 8;
      if (field.nested != nullptr) {
        auto inner = groups;
        *std::find(inner.begin(), inner.end() - 1, "") = field.name;
        Add(part, *field.nested, field.first_bit / 8, {}, inner);
      } else if (field.first_bit + field.width <= end_ * 8) {
        const Sense sense = SenseOf(field.name);
        fields_.push_back(
            {part, groups, field, sense.meaning, sense.is_whole_key, sense.is_remote});
      }
    }
  }

  // Gives the latest field of that name another sense.
  void Reread(std::string_view name, Sense sense) {
    const auto found = std::find_if(fields_.rbegin(), fields_.rend(), [&](const NamedField& each) {
      return each.field.name == name;
    });
    if (found == fields_.rend()) return;
    found->meaning = sense.meaning;
    found->is_whole_key = sense.is_whole_key;
    found->is_remote = sense.is_remote;
  }

  template <class T>
  T At(size_t offset = 0) const {
    return fw::Peek<T>(Bytes(record_.body).subspan(std::min(offset, record_.body.size())));
  }

  void OfCommand() {
    const auto header = At<fw::AccessRegister>();
    const fw::Layout& input = fw::internal::InputLayoutOf(record_.input());
    const fw::Layout& output = fw::internal::OutputLayoutOf(record_.input());
    const fw::Layout* trailing = fw::TrailingLayout(record_.input());
    end_ = record_.queue;
    Add("", input, 0);
    if (trailing != nullptr) Add("", *trailing, input.size);
    OfLists(header.opcode());

    end_ = record_.body.size();
    const size_t first = fields_.size() + fw::ReplyHeader::kLayout.fields.size();
    Add("reply", output, record_.queue);
    if (trailing != nullptr) Add("reply", *trailing, record_.queue + output.size);
    const bool counts = IsIn(" QUERY_VPORT_COUNTER QUERY_Q_COUNTER QUERY_VNIC_ENV ", input.name) ||
                        (trailing != nullptr && IsIn(" Ppcnt Mtmp ", trailing->name));
    // A link's rates and a port's capability masks depend on the cable and the subnet too.
    const bool is_link = trailing != nullptr && trailing->name == fw::Ptys::kLayout.name;
    for (size_t i = first; i < fields_.size(); ++i) {
      if (counts || is_link || IsIn(" cap_mask1 cap_mask2 oper_status ", fields_[i].field.name))
        fields_[i].meaning = Meaning::kIncidental;
    }
  }

  void OfLists(uint16_t opcode) {
    if (opcode == fw::CreateRqt::kOpcode || opcode == fw::ModifyRqt::kOpcode) {
      static constexpr fw::Field kQueue[] = {{"rqn", 8, 24, nullptr}};
      for (size_t at = sizeof(fw::CreateRqt); at < end_; at += 4) Add("list", {"", 4, kQueue}, at);
    } else if (opcode == fw::SetFlowTableEntry::kOpcode) {
      size_t destinations = At<fw::SetFlowTableEntry>().flow_context().destination_list_size();
      for (size_t at = sizeof(fw::SetFlowTableEntry); at + 8 <= end_; at += 8) {
        if (destinations == 0) {
          Add("list", fw::FlowCounterEntry::kLayout, at);
          continue;
        }
        --destinations;
        Add("list", fw::FlowDestination::kLayout, at);
        const fw::DestinationType type = At<fw::FlowDestination>(at).destination_type();
        Reread("destination_id", {type == fw::DestinationType::kTir ? Meaning::kTir
                                  : type == fw::DestinationType::kSampler
                                      ? fw::internal::SenseOf("sampler_id").meaning
                                      : Meaning::kFlowTable});
      }
    }
  }

  void OfEvent() {
    using enum fw::EventType;
    const auto event = At<fw::Eqe>();
    const auto add = [&](std::string_view only) { Add("", fw::Eqe::kLayout, 0, only); };
    switch (event.type()) {
      case kCommandDone: return add(" type command_slots ");
      case kPageRequest: return add(" type function_id num_pages ");
      case kPortChange: return add(" type sub_type port ");
      case kCqError: return add(" type failed_cqn cq_error ");
      case kPageFault:
        return add(event.sub_type() == fw::kWqeFault
                       ? " type sub_type bytes_committed wqe_index packet_length wqe_token "
                         "fault_type fault_queue "
                       : " type sub_type bytes_committed r_key packet_length rdma_op_len rdma_va "
                         "fault_type fault_queue ");
      default: add(" type queue_type number ");
    }
    const bool is_srq = event.type() == kSrqLimit || event.type() == kSrqError;
    Reread("number", {event.type() == kCompletion ? Meaning::kCq
                      : is_srq                    ? Meaning::kSrq
                                                  : Meaning::kQueue});
  }

  void OfDoorbell() {
    Add("",
        record_.index >= fw::uar::kBlueFlame ? fw::ControlSegment::kLayout
        : record_.index == fw::uar::kArmCq   ? fw::CqDoorbell::kLayout
                                             : fw::EqDoorbell::kLayout,
        0);
  }

  void OfSend() {
    const internal::SendShape shape(record_.body, record_.flags);
    Add("", fw::ControlSegment::kLayout, 0);
    const bool invalidates = At<fw::ControlSegment>().opcode() == fw::WqeOpcode::kSendInvalidate;
    if (shape.umr != 0 || invalidates) Reread("imm", {Meaning::kKey, true, invalidates});
    if (shape.xrc != 0) {
      Add("xrc", fw::XrcSegment::kLayout, shape.xrc);
      Reread("xrc_srqn", {Meaning::kSrq, false, true});
    }
    if (shape.address_vector != 0) OfAddress(shape.address_vector);
    if (shape.ethernet != 0) Add("ethernet", fw::EthernetSegment::kLayout, shape.ethernet);
    if (shape.remote != 0) Add("remote", fw::RemoteSegment::kLayout, shape.remote);
    if (shape.atomic != 0) Add("atomic", fw::AtomicSegment::kLayout, shape.atomic);
    if (shape.umr != 0) {
      Add("umr", fw::UmrSegment::kLayout, shape.umr);
      Add("mkc", fw::MkeyContext::kLayout, shape.umr + sizeof(fw::UmrSegment));
    }
    if (At<fw::ControlSegment>().opcode() == fw::WqeOpcode::kTagList)
      Add("list", fw::TagSegment::kLayout, sizeof(fw::ControlSegment));
    if (At<fw::ControlSegment>().opcode() == fw::WqeOpcode::kSetPsv)
      Add("psv", fw::PsvSegment::kLayout, sizeof(fw::ControlSegment));
    if (At<fw::ControlSegment>().opcode() == fw::WqeOpcode::kMemoryMove) {
      Add("scratch", fw::DataSegment::kLayout, sizeof(fw::ControlSegment));
    }
    for (size_t at = shape.data; at != 0 && at < end_;) {
      const auto header = At<fw::InlineHeader>(at);
      Add("data", header.is_inline() ? fw::InlineHeader::kLayout : fw::DataSegment::kLayout, at);
      at += size_t{header.is_inline() ? fw::InlineSegments(header.byte_count()) : 1} *
            fw::kSegmentBytes;
    }
  }

  void OfAddress(size_t offset) {
    const bool is_dc = record_.flags == static_cast<uint8_t>(fw::ServiceType::kDci);
    const auto vector = At<fw::AddressVector>(offset);
    Add("to", fw::AddressVector::kLayout, offset, is_dc ? " dc_key " : " qkey ");
    Add("to", fw::AddressVector::kLayout, offset, " extended dqp sl fl rlid ");
    if (!vector.extended()) return;
    if (vector.rmac() != Mac{}) Reread("rlid", {Meaning::kIncidental});
    Add("to", fw::AddressVector::kLayout, offset,
        " rmac tclass hop_limit grh gid_index flow_label rgid ");
  }

  void OfReceive() {
    size_t at = 0;
    if (record_.flags == trace::kOfSharedQueue) {
      Add("", fw::NextSegment::kLayout, std::exchange(at, sizeof(fw::NextSegment)));
      Reread("next_wqe_index", {Meaning::kIncidental});
    }
    for (; at < end_ && At<fw::DataSegment>(at).lkey() != fw::kEndOfListKey;
         at += fw::kSegmentBytes) {
      Add("data", fw::DataSegment::kLayout, at);
    }
  }

  void OfCompletion() {
    const auto cqe = At<fw::Cqe>();
    const auto add = [&](std::string_view only) { Add("", fw::Cqe::kLayout, 0, only); };
    add(" opcode user_index wqe_counter ");
    if (cqe.opcode() == fw::CqeOpcode::kSignatureError)
      return Add("", fw::SignatureCqe::kLayout, 0);
    if (cqe.opcode() >= fw::CqeOpcode::kRequestError)
      return add(" syndrome vendor_syndrome wqe_opcode qpn ");
    add(" byte_cnt timestamp format ");
    if (cqe.opcode() == fw::CqeOpcode::kRequest) return add(" wqe_opcode qpn ");
    if (record_.flags == trace::kOfEthernetQueue) {
      return add(
          " flow_tag rss_hash l4_ok l3_ok ip_fragment transport_kind network_kind "
          "vlan_stripped vlan_tci wqe_id ");
    }
    add(" qpn immediate solicited ");
    if (cqe.opcode() == fw::CqeOpcode::kSendInvalidate) Reread("immediate", {Meaning::kKey, true});
    if (cqe.format() != fw::CqeFormat::kInline32) add(" slid grh sl source_qpn ");
  }

  const trace::Record& record_;
  size_t end_;  // Of the part being listed.
  std::vector<NamedField> fields_;
};

}  // namespace

std::string NamedField::Path() const {
  std::string path;
  for (const std::string_view name : {part, groups[0], groups[1], groups[2], field.name}) {
    if (!name.empty()) path.append(path.empty() ? "" : ".").append(name);
  }
  return path;
}

uint64_t NamedField::ValueIn(Bytes body) const { return fw::ValueOf(field, body); }

std::string NamedField::TextIn(Bytes body) const {
  if (field.width <= 64) return absl::StrFormat("%#x", ValueIn(body));
  return absl::BytesToHexString(
      {reinterpret_cast<const char*>(&body[field.first_bit / 8]), field.width / 8});
}

bool NamedField::IsZeroIn(Bytes body) const {
  if (field.width <= 64) return ValueIn(body) == 0;
  return std::ranges::none_of(body.subspan(field.first_bit / 8, field.width / 8), std::identity());
}

std::vector<NamedField> FieldsOf(const trace::Record& record) { return Lister(record).List(); }

std::string_view NameOf(Kind kind) {
  constexpr std::string_view kNames[] = {"",           "settings", "start",  "command",
                                         "event",      "doorbell", "send",   "receive",
                                         "completion", "table",    "payload"};
  return kNames[static_cast<size_t>(kind)];
}

std::string TitleOf(const trace::Record& record) {
  const Bytes body = record.body;
  switch (record.kind) {
    case Kind::kCommand: return fw::internal::NameOf(body);
    case Kind::kEvent: return fw::NameOf(fw::Peek<fw::Eqe>(body).type());
    case Kind::kDoorbell: return absl::StrFormat("on UAR %#x at %#x", record.queue, record.index);
    case Kind::kSend:
      return absl::StrFormat("%s on queue %#x",
                             fw::NameOf(fw::Peek<fw::ControlSegment>(body).opcode()), record.queue);
    case Kind::kReceive:
      return absl::StrFormat("%d on %s %#x", record.index,
                             record.flags == trace::kOfSharedQueue ? "SRQ" : "queue", record.queue);
    case Kind::kCompletion: return absl::StrFormat("on CQ %#x", record.queue);
    case Kind::kTable:
    case Kind::kPayload: return absl::StrFormat("of %d bytes", body.size());
    default: return "of the function";
  }
}

Meaning MeaningOfQueue(const trace::Header& header) {
  switch (header.kind) {
    case Kind::kDoorbell: return Meaning::kUar;
    case Kind::kCompletion: return Meaning::kCq;
    case Kind::kReceive:
      return header.flags == trace::kOfSharedQueue ? Meaning::kSrq : Meaning::kQueue;
    case Kind::kSend:
    case Kind::kTable:
    case Kind::kPayload: return Meaning::kQueue;
    default: return Meaning::kPlain;
  }
}

}  // namespace wick::tool
