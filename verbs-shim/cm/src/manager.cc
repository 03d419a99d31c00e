#include "wick/internal/cm/manager.h"

#include "wick/internal/cm/cm_file.h"

namespace wick::shim::cm {

wire::IpHeader IpHeaderOf(const wire::Header& request) {
  if (request.kind() == wire::Kind::kSidrRequest) {
    return fw::Load<wire::IpHeader>(
        std::bit_cast<wire::SidrRequest>(request).private_data().data());
  }
  return fw::Load<wire::IpHeader>(std::bit_cast<wire::Request>(request).private_data().data());
}

Id& Manager::Create(CmFile& file, uint16_t port_space, uint8_t qp_type) {
  const uint32_t handle = NewHandle();
  return *(ids_[handle] = std::make_unique<Id>(*this, file, handle, port_space, qp_type));
}

Id* Manager::Find(uint32_t handle) const {
  const auto found = ids_.find(handle);
  return found != ids_.end() ? found->second.get() : nullptr;
}

void Manager::Destroy(Id& id) { ids_.extract(id.handle); }

void Manager::DestroyAllOf(const CmFile& file) {
  std::erase_if(ids_, [&](const auto& each) { return each.second->file == &file; });
}

void Manager::FireTimers() {
  const absl::Time now = Now();
  for (const auto& [handle, id] : ids_) id->OnTimer(now);
}

void Manager::OnFailure(const Hca& hca) {
  for (const auto& [handle, id] : ids_) id->OnFailure(hca);
}

void Manager::OnReturn(uint32_t index) {
  for (const auto& [handle, id] : ids_) id->OnReturn(index);
}

void Manager::OnFailover(const Hca& hca) {
  for (const auto& [handle, id] : ids_) id->OnFailover(hca);
}

bool Manager::Claim(Hca& hca, uint64_t service, Id& id, bool may_share) {
  Require(!hca.has_failed(), ENODEV, "the adapter has failed");
  const auto port = ports_.find({&hca, service});
  const bool granted = port == ports_.end() ? hca.backend().ClaimService(service)
                                            : may_share && IsAlone(hca, service, id);
  if (granted) ports_[{&hca, service}].push_back(&id);
  return granted;
}

void Manager::Release(Hca& hca, uint64_t service, Id& id) {
  std::vector<Id*>& holders = ports_[{&hca, service}];
  std::erase(holders, &id);
  if (!holders.empty()) return;
  ports_.erase({&hca, service});
  hca.backend().ReleaseService(service);
}

bool Manager::IsAlone(Hca& hca, uint64_t service, const Id& id) {
  return std::ranges::all_of(ports_.at({&hca, service}), [&](const Id* other) {
    return other == &id || id.MayShareWith(*other);
  });
}

std::vector<const Id*> Manager::HoldersOf(uint64_t service) const {
  std::vector<const Id*> all;
  for (const auto& [port, ids] : ports_) {
    if (port.second == service) all.insert(all.end(), ids.begin(), ids.end());
  }
  return all;
}

uint32_t Manager::NewConnection(const Hca& hca, Id& id) {
  constexpr uint32_t kSerials = (1 << wire::kProcessShift) - 1;
  for (;;) {
    const uint32_t local_id = uint32_t{hca.backend().process_number()} << wire::kProcessShift |
                              (next_connection_++ % kSerials + 1);
    if (connections_.try_emplace(local_id, &id).second) return local_id;
  }
}

ManagementQp& Manager::ManagementQpOf(Hca& hca) {
  ManagementPort& port = ManagementPort::Of(hca);
  if (!port.take_cm_message)
    port.take_cm_message = std::bind_front(&Manager::OnMessage, this, std::ref(hca));
  return port.qp;
}

Id* Manager::FindConnection(const wire::Header& message, const Path& way_back) const {
  using enum wire::Kind;
  const wire::Kind kind = message.kind();
  if (kind == kRequest || kind == kSidrRequest || (kind == kReject && message.remote_id() == 0)) {
    const auto found = std::ranges::find_if(
        connections_, [&](const auto& each) { return each.second->IsFrom(message, way_back); });
    return found != connections_.end() ? found->second : nullptr;
  }
  const auto found =
      connections_.find(kind == kSidrReply ? message.local_id() : message.remote_id());
  return found != connections_.end() ? found->second : nullptr;
}

// Gives a new request to its listener. False if there is none.
bool Manager::OnRequest(Hca& hca, const wire::Header& request, const Path& way_back) {
  const auto port = ports_.find({&hca, request.service_id()});
  if (port == ports_.end()) return false;
  const auto found = std::ranges::find_if(port->second, [&](const Id* id) {
    return id->Takes(hca, request.service_id(), IpHeaderOf(request));
  });
  if (found == port->second.end()) return false;
  // With the backlog full it goes unanswered, so that the peer sends it again.
  if (Id& listener = **found; listener.backlog != 0) {
    Create(*listener.file, request.service_id() >> 16, 0)
        .OnRequest(listener, hca, request, way_back);
  }
  return true;
}

bool Manager::OnMessage(Hca& hca, const wire::Header& message, const Path& way_back) {
  if (Id* id = FindConnection(message, way_back)) {
    id->OnMessage(message);
    return true;
  }
  const bool asks =
      message.kind() == wire::Kind::kRequest || message.kind() == wire::Kind::kSidrRequest;
  return asks && OnRequest(hca, message, way_back);
}

}  // namespace wick::shim::cm
