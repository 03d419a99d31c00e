// Copies of a client's pages that came with no descriptor. The adapter does its DMA through
// pointers, so it works on these, and what it has changed goes back by messages.
#pragma once

#include <array>
#include <list>
#include <unordered_map>

#include "vfio-user/client_link.h"
#include "wick/fw/bar.h"

namespace wick::emu::internal::vfio_user {

// The adapter must come here whenever it turns from one page to another. Its reads and writes then
// reach the client in the order in which it made them.
class PageCopies {
 public:
  explicit PageCopies(ClientLink& client) : client_(client) {}

  bool empty() const { return copies_.empty(); }

  // Reads the page afresh. The pointer is the same each time, and is good until Drop.
  absl::StatusOr<uint8_t*> Fetch(uint64_t page_address);
  // Call it when the adapter turns to any page, before Fetch. It writes back if that may be due.
  absl::Status TurnTo(uint64_t page_address);
  absl::Status WriteBack();
  void Drop();

 private:
  using Page = std::array<uint8_t, fw::kPageSize>;
  struct Copy {
    bool has_changed() const { return bytes != as_client_has_it; }
    void ListChanges(std::vector<ClientLink::Write>& writes) const;

    uint64_t address = 0;
    alignas(uint64_t) Page bytes{};
    Page as_client_has_it{};
  };

  ClientLink& client_;
  std::list<Copy> copies_;  // The one that was fetched last is at the back.
  std::unordered_map<uint64_t, std::list<Copy>::iterator> by_address_;
};

}  // namespace wick::emu::internal::vfio_user
