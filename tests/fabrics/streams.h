// Hosts on a topology, and streams of writes between them.
#pragma once

#include <list>

#include "support/support.h"

namespace wick::testing {

class Streams {
 public:
  struct Stream {
    Endpoint sender, receiver;
    uint32_t writes = 0;
  };

  Streams(const FabricOptions& options, uint32_t hosts) : fabric(options) {
    for (uint32_t i = 0; i < hosts; ++i) fabric.AddDevice();
  }

  Stream& Add(uint32_t from, uint32_t to, const ConnectOptions& options = {}) {
    const EndpointOptions sizes = {.qp = {.send_depth = 1024, .receive_depth = 1},
                                   .memory_bytes = kBytes};
    Stream& stream = all.emplace_back(
        Stream{Endpoint(fabric.device(from), sizes), Endpoint(fabric.device(to), sizes)});
    Connect(stream.sender, stream.receiver, options);
    FillRandom(stream.sender.memory, all.size());
    return stream;
  }

  // Has each stream write its memory so many times.
  void Start(uint32_t times) {
    for (auto& [sender, receiver, writes] : all) {
      for (uint32_t i = 0; i < times; ++i, ++writes)
        Must(sender.qp.Write(sender.mr.All(), receiver.mr.Remote()));
    }
  }

  void ExpectAllToArrive() {
    for (auto& [sender, receiver, writes] : all) {
      for (; writes > 0; --writes) ASSERT_EQ(ErrorOf(sender.Wait().status()), "");
      EXPECT_TRUE(sender.memory == receiver.memory);
    }
  }

  uint64_t Counter(const std::string& node, uint32_t port, const std::string& name) {
    return Must(fabric.switches().Counters({node, port})).at(name);
  }

  // Sums one counter over all links.
  uint64_t Total(uint64_t emu::Switches::Load::*count) {
    uint64_t total = 0;
    for (const emu::Switches::Load& load : fabric.switches().Loads()) total += load.*count;
    return total;
  }

  // Lets time pass, and gives the share of it for which each link was busy, in the order of Loads.
  // So in a generated topology, host N's own link has the index N - 1.
  std::vector<double> BusyFor(absl::Duration duration) {
    const std::vector<emu::Switches::Load> before = fabric.switches().Loads();
    fabric.RunFor(duration);
    std::vector<double> shares;
    for (const emu::Switches::Load& load : fabric.switches().Loads()) {
      shares.push_back(
          absl::FDivDuration(absl::FromChrono(load.busy - before[shares.size()].busy), duration));
    }
    return shares;
  }

  static constexpr uint32_t kBytes = 1 << 20;

  Fabric fabric;
  std::list<Stream> all;
};

}  // namespace wick::testing
