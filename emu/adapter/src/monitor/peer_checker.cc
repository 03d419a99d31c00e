#include "monitor/peer_checker.h"

#include "wick/gid.h"

namespace wick::emu::internal {

PeerChecker::~PeerChecker() {
  for (const auto& [qpn, name] : names_) book_.Erase(name);
}

std::string PeerChecker::NameOf(u32 qpn, const fw::AddressPath& path, bool is_own) const {
  const Port& port = engine_.port;
  is_own |= path.fl();
  if (!port.is_ethernet())
    return absl::StrFormat("QP %#x at LID %d", qpn, is_own ? port.lid() : path.rlid());
  const fw::RoceAddress* source = engine_.vport.RoceAddressAt(path.src_addr_index());
  const Gid own = source != nullptr ? source->source_l3_address() : Gid{};
  return absl::StrFormat("QP %#x at %s", qpn, FormatGid(is_own ? own : path.rgid_rip()));
}

void PeerChecker::OnChange(u32 qpn) {
  const Qp* qp = engine_.objects.qps.Find(qpn);
  if (qp == nullptr || qp->state < fw::QpState::kRtr) {
    if (const auto written = names_.extract(qpn)) book_.Erase(written.mapped());
    return;
  }
  if (qp->is_datagram() || qp->wire_service == Service::kDc) return;
  const fw::AddressPath path = qp->context.primary_address_path();
  const std::string peer = NameOf(qp->context.remote_qpn(), path, false);
  ConnectionBook::Page ours = {fw::QpContext(qp->context).set_state(qp->state), {}};
  peer.copy(ours.peer, sizeof(ours.peer) - 1);
  const std::string& name = names_[qpn] = NameOf(qpn, path, true);
  book_.Write(name, ours);
  // Each side reads the book after it has written to it, so at least one of the two sees the other.
  const auto theirs = book_.Read(peer);
  if (theirs && theirs->peer == name && qp->state != fw::QpState::kError)
    Compare(*qp, ours, *theirs);
}

void PeerChecker::Compare(const Qp& qp, const ConnectionBook::Page& ours,
                          const ConnectionBook::Page& theirs) const {
  const Core& core = engine_.core;
  const Subject subject = {"QP", qp.number};
  const std::string peer = ours.peer;
  const bool is_new = qp.state == fw::QpState::kRtr;
  if (is_new && ours.context.mtu() != theirs.context.mtu()) {
    core.Violation(subject, "its path MTU is %d, but that of its peer, %s, is %d", qp.mtu(), peer,
                   128 << theirs.context.mtu());
  }
  // Checks the direction that the QP has just set up: how it receives at RTR, and how it sends at
  // RTS.
  const fw::QpContext& sender = (is_new ? theirs : ours).context;
  const fw::QpContext& receiver = (is_new ? ours : theirs).context;
  const bool is_xrc_initiator = receiver.st() == fw::ServiceType::kXrc && !receiver.no_sq();
  if (!qp.is_reliable() || sender.state() != fw::QpState::kRts || sender.no_sq() ||
      is_xrc_initiator)
    return;
  const std::string from = is_new ? "its peer, " + peer + "," : "it";
  const std::string to = is_new ? "it" : "its peer, " + peer + ",";
  if (sender.next_send_psn() != receiver.next_rcv_psn()) {
    core.Violation(subject, "%s starts at PSN %#x, but %s expects %#x", from,
                   sender.next_send_psn(), to, receiver.next_rcv_psn());
  }
  if (sender.log_sra_max() > receiver.log_rra_max() && (receiver.rre() || receiver.rae())) {
    core.Violation(subject, "%s has a read depth of %d, but %s serves only %d", from,
                   1 << sender.log_sra_max(), to, 1 << receiver.log_rra_max());
  }
}

void PeerChecker::ExplainSilence(const Qp& qp) const {
  const auto name = names_.find(qp.number);
  if (name == names_.end()) return;
  const std::string peer =
      NameOf(qp.context.remote_qpn(), qp.context.primary_address_path(), false);
  const auto theirs = book_.Read(peer);
  const std::string story =
      !theirs ? "is not connected, or its process is not being checked"
      : theirs->context.state() == fw::QpState::kError ? "is in the error state"
      : theirs->peer != name->second ? std::string("is connected to ") + theirs->peer
                                     : "is connected to it, so packets are being lost";
  engine_.core.Emit(Report::Kind::kFailedWork, {"QP", qp.number},
                    "its peer, " + peer + ", " + story);
}

}  // namespace wick::emu::internal
