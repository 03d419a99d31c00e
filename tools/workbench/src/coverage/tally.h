// Counts what traces exercised, against all that Wick knows of.
#pragma once

#include <array>

#include "coverage/checklist.h"
#include "wick/fw/contexts.h"
#include "wick/fw/cqe.h"
#include "wick/trace.h"

namespace wick::tool {

class Tally {
 public:
  struct Source {
    std::string name;
    uint64_t records;
    absl::Status damage;
  };

  Tally();

  // Reads up to the end, or to the damage, which may have kept the trace from opening.
  void AddTrace(const std::string& name, absl::StatusOr<trace::Reader> reader);

  const std::vector<Source>& sources() const { return sources_; }
  // "3 traces, 1200 records"
  std::string DescribeSources() const;
  std::array<const Checklist*, 8> checklists() const {
    return {&commands_, &registers_, &opcodes_,          &transitions_,
            &statuses_, &syndromes_, &vendor_syndromes_, &events_};
  }

 private:
  struct FollowedQp {
    fw::ServiceType service;
    fw::QpState state = fw::QpState::kReset;
  };
  using Qps = std::map<uint32_t, FollowedQp>;

  void CountCommand(const trace::Record& record, Qps& qps);
  void FollowCommand(const trace::Record& record, Qps& qps);
  void CountCompletion(const fw::Cqe& cqe, Qps& qps);
  void CountEvent(const fw::Eqe& event, Qps& qps);
  void FollowFailure(Qps& qps, uint32_t qpn, bool is_of_request);

  std::vector<Source> sources_;
  Checklist commands_{"commands", "Commands", "Refused with"};
  Checklist registers_{"registers", "Registers", "Access"};
  Checklist opcodes_{"opcodes", "Work opcodes", "Transport"};
  Checklist transitions_{"transitions", "QP transitions", "Transport"};
  Checklist statuses_{"statuses", "Command statuses", "Command"};
  Checklist syndromes_{"syndromes", "Syndromes", "Work"};
  Checklist vendor_syndromes_{"vendor_syndromes", "Vendor syndromes", "Syndrome"};
  Checklist events_{"events", "Events", ""};
};

}  // namespace wick::tool
