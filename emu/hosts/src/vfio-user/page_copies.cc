#include "vfio-user/page_copies.h"

#include "wick/fw/cqe.h"
#include "wick/status_macros.h"

namespace wick::emu::internal::vfio_user {
namespace {

// Whether the byte at `offset` is the last of an entry that opens a run of compressed completions.
bool EndsCompressionTitle(Bytes page, size_t offset) {
  constexpr uint32_t kLongestRun = 0xffff;
  if ((offset + 1) % sizeof(fw::Cqe) != 0) return false;
  const auto entry = fw::Load<fw::Cqe>(&page[offset + 1 - sizeof(fw::Cqe)]);
  return entry.format() == fw::CqeFormat::kCompressed && entry.byte_cnt() > 1 &&
         entry.byte_cnt() <= kLongestRun;
}

}  // namespace

absl::StatusOr<uint8_t*> PageCopies::Fetch(uint64_t page_address) {
  const auto [place, is_new] = by_address_.try_emplace(page_address);
  if (is_new) place->second = copies_.emplace(copies_.end());
  copies_.splice(copies_.end(), copies_, place->second);
  Copy& copy = copies_.back();
  copy.address = page_address;
  const absl::Status read = client_.Read(page_address, copy.as_client_has_it);
  copy.bytes = copy.as_client_has_it;
  WICK_RETURN_IF_ERROR(read);
  return copy.bytes.data();
}

// The adapter may still write through an older pointer, but it announces such a write only in the
// page that it fetched last. So the others need no look while that one is unchanged.
absl::Status PageCopies::TurnTo(uint64_t page_address) {
  const auto next = by_address_.find(page_address);
  const bool is_due = (!empty() && copies_.back().has_changed()) ||
                      (next != by_address_.end() && next->second->has_changed());
  return is_due ? WriteBack() : absl::OkStatus();
}

absl::Status PageCopies::WriteBack() {
  std::vector<ClientLink::Write> writes;
  for (Copy& copy : copies_) {
    if (!copy.has_changed()) continue;
    copy.ListChanges(writes);
    copy.as_client_has_it = copy.bytes;
  }
  return client_.WriteAll(writes);
}

void PageCopies::Drop() {
  if (empty()) return;
  by_address_.clear();
  copies_.clear();
}

// Only bytes that differ are sent, since the client may be writing to their neighbours. They go in
// rising order, which puts an entry's owner bit last. But the owner bit of a compression's title
// also announces the entries above it, and so it waits for those.
void PageCopies::Copy::ListChanges(std::vector<ClientLink::Write>& writes) const {
  std::vector<ClientLink::Write> titles;
  for (size_t at = 0, run = 0; at <= bytes.size(); ++at) {
    const bool differs = at < bytes.size() && bytes[at] != as_client_has_it[at];
    if (differs && !EndsCompressionTitle(bytes, at)) {
      ++run;
      continue;
    }
    if (run != 0) writes.push_back({address + at - run, Bytes(bytes).subspan(at - run, run)});
    if (differs) titles.push_back({address + at, Bytes(bytes).subspan(at, 1)});
    run = 0;
  }
  writes.insert(writes.end(), titles.begin(), titles.end());
}

}  // namespace wick::emu::internal::vfio_user
