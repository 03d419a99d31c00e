// Matches the packets that a design sends to the model's.
#pragma once

#include <deque>
#include <map>

#include "difference.h"

namespace wick::emu::internal {

class PacketMatcher {
 public:
  PacketMatcher(LinkType link, const IgnoredFields& ignored) : link_(link), ignored_(ignored) {}

  static bool IsField(std::string_view name);

  // Give it all the model's packets before the design's first. They must outlive the matcher.
  void Expect(const Transaction& model);
  MaybeDifference Take(const Transaction& design);
  MaybeDifference FindMissing() const;

 private:
  struct Dissected;
  struct Expected {
    const Transaction* model;
    // Set for a positive ACK, which the design may leave out if a later answer stands for it.
    std::optional<uint32_t> acknowledged_psn;
  };

  MaybeDifference Compare(const Dissected& design, const Dissected& model) const;
  MaybeDifference CheckCrcs(const Dissected& design) const;

  const LinkType link_;
  const IgnoredFields& ignored_;
  // A flow is the requests for one QP, the answers for one, or the plain frames for one address.
  std::map<std::string, std::deque<Expected>> flows_;
};

}  // namespace wick::emu::internal
