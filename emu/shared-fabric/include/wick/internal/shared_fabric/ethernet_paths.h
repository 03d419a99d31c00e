// Who reaches whom on an Ethernet fabric that has a topology. Its switches forward by the routes of
// the built-in manager, and take no time.
#pragma once

#include "wick/internal/network/subnet.h"
#include "wick/internal/shared_fabric/directory.h"

namespace wick::emu::internal {

// Ports go by PortId, and may be virtual functions'.
class EthernetPaths {
 public:
  EthernetPaths(const Subnet& subnet, Directory& directory)
      : subnet_(subnet), directory_(directory) {}
  EthernetPaths(const EthernetPaths&) = delete;
  ~EthernetPaths() { PublishCounters(); }

  // Whether a packet arrives. It is counted on each link that it crosses, and where it is lost.
  bool Cross(uint32_t from, uint32_t to, const Packet& packet);
  // Whether one would.
  bool Reaches(uint32_t from, uint32_t to) const;
  // A path adds its traffic up until then, since all senders share the ports' counters.
  void PublishCounters();

 private:
  struct Path {
    uint32_t from = 0, to = 0;
    u32 generation = 0;  // The subnet's. Zero if each packet must be traced anew.
    u64 packets = 0, octets = 0;
    Subnet::Exits exits;
  };

  bool Trace(Path& path, u32 octets, bool is_probe) const;
  u32 LinkOf(uint32_t port_id) const;
  void Publish(Path& path) const;

  const Subnet& subnet_;
  Directory& directory_;
  std::array<Path, 64> paths_;  // By the low bits of the far node's number.
};

}  // namespace wick::emu::internal
