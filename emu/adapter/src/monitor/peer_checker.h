// Finds connected QPs that disagree, and gives the peer's side when one is never answered.
#pragma once

#include "transport/engine.h"
#include "wick/internal/adapter/connection_book.h"

namespace wick::emu::internal {

class PeerChecker {
 public:
  PeerChecker(const Engine& engine, ConnectionBook& book) : engine_(engine), book_(book) {}
  ~PeerChecker();

  // After any command about the QP, which may have gone.
  void OnChange(u32 qpn);
  void ExplainSilence(const Qp& qp) const;

 private:
  std::string NameOf(u32 qpn, const fw::AddressPath& path, bool is_own) const;
  void Compare(const Qp& qp, const ConnectionBook::Page& ours,
               const ConnectionBook::Page& theirs) const;

  const Engine& engine_;
  ConnectionBook& book_;
  // By QP number, the name of each page that it has written in the book.
  std::map<u32, std::string> names_;
};

}  // namespace wick::emu::internal
