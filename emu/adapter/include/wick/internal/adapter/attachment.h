// What a port needs of the subnet that it is cabled into. The network implements it.
#pragma once

#include <optional>
#include <string>

#include "wick/emu/route.h"
#include "wick/internal/adapter/congestion_tables.h"
#include "wick/internal/adapter/physical_layer.h"
#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

inline constexpr u32 kPkeyTableSize = 128;

struct Attachment {
  // The port as the subnet has it, which a subnet manager may change at any time.
  struct View {
    wick::internal::mad::PortInfo info;
    std::span<const u16> pkeys;
    u64 port_guid, node_guid;
    u32 reregistrations;  // How often a manager has asked the port's clients to register again.
  };

  // Gives the port the device id and the link rate of the adapter's model.
  virtual void Fit(const Profile& model) = 0;
  virtual PhysicalLayer& cable() = 0;
  // Changes whenever the view may have.
  virtual u32 generation() const = 0;
  virtual View Read() const = 0;
  virtual const CongestionTables& congestion_tables() const = 0;
  // Puts a management datagram to the port's own agent.
  virtual std::optional<wick::internal::mad::Mad> Ask(const wick::internal::mad::Mad& request,
                                                      bool checks_key) = 0;
  // Why packets with these addresses cannot reach their peer, if the subnet can tell.
  virtual std::string ExplainLoss(const Route& /*route*/) const { return {}; }
  virtual void CountViolations(u16 of_pkeys, u16 of_qkeys) = 0;
  // Gives the bits of the capability mask that are set in `changed` the values in `mask`.
  virtual void ChangeCapabilities(u32 changed, u32 mask) = 0;

 protected:
  ~Attachment() = default;
};

}  // namespace wick::emu::internal
