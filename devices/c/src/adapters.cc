// One adapter with no driver, whose bus and cable are the user's callbacks.
#include <unordered_map>

#include "objects.h"
#include "wick/emu/frame.h"
#include "wick/fw/bar.h"
#include "wick/internal/adapter/config_space.h"

namespace wick::c {
namespace {

class CallbackBus final : public emu::Bus {
 public:
  explicit CallbackBus(const wick_bus& callbacks) : callbacks_(callbacks) {}

  Page Translate(uint64_t page_address) override { return {pages_[page_address].bytes, true}; }
  void Interrupt(uint64_t address, uint32_t data) override {
    const InCallback in_callback;
    if (callbacks_.interrupt != nullptr) callbacks_.interrupt(callbacks_.context, address, data);
  }
  bool copies_dma() const override { return callbacks_.dma_read != nullptr; }
  bool BeforeDmaRead(uint64_t address, MutableBytes bytes) override {
    const InCallback in_callback;
    return !copies_dma() ||
           callbacks_.dma_read(callbacks_.context, address, bytes.data(), bytes.size()) == 0;
  }
  void AfterDmaWrite(uint64_t address, Bytes bytes) override {
    const InCallback in_callback;
    if (copies_dma()) callbacks_.dma_write(callbacks_.context, address, bytes.data(), bytes.size());
  }

  void SendFrame(Bytes frame) const {
    const InCallback in_callback;
    if (callbacks_.packet != nullptr)
      callbacks_.packet(callbacks_.context, frame.data(), frame.size());
  }

  // Between calls the adapter holds no pointer into scratch pages.
  void DropScratch() {
    if (copies_dma()) pages_.clear();
  }

  // Calls `copy` with each page's part of the range, and its offset in the range.
  void ForOwnMemory(uint64_t address, size_t size,
                    absl::FunctionRef<void(MutableBytes, size_t)> copy) {
    if (copies_dma())
      Fail(WICK_FAILED, "the adapter has callbacks for DMA, and so no memory of its own");
    for (size_t done = 0, piece = 0; done < size; done += piece) {
      const uint64_t within = (address + done) % fw::kPageSize;
      piece = std::min(size - done, fw::kPageSize - within);
      copy({pages_[address + done - within].bytes + within, piece}, done);
    }
  }

 private:
  struct alignas(64) OwnPage {
    uint8_t bytes[fw::kPageSize];
  };

  const wick_bus callbacks_;
  std::unordered_map<uint64_t, OwnPage> pages_;
};

class AdapterObject final : public ObjectOf<AdapterObject>, emu::Link {
 public:
  static constexpr const char* kKind = "adapter";

  AdapterObject(emu::AdapterConfig config, const wick_bus& callbacks)
      : bus(callbacks),
        link_(config.link),
        lid_(link_ == emu::LinkType::kRoce ? 0 : config.node),
        adapter(Reporting(std::move(config)), bus, *this) {
    family->has_adapters = true;
  }

  Facts Describe() override {
    const emu::Time next = adapter.NextDeadline();
    Facts facts = {
        {"nanoseconds", static_cast<uint64_t>(now_.count())},
        {"next_deadline", next == emu::kNever ? UINT64_MAX : static_cast<uint64_t>(next.count())},
        {"bar_size", emu::Adapter::kBarBytes},
        {"msix_table", emu::internal::ConfigSpace::kMsixTable}};
    AddCounters(adapter.counters(), facts);
    return facts;
  }

  // Does all that needs no time.
  void Settle() {
    do {
      if (std::exchange(has_new_carrier_, false)) {
        adapter.ConfigurePort(lid_, lid_ != 0 ? emu::Fabric::kManagerLid : 0,
                              fw::PortState::kActive);
      }
    } while (adapter.Transmit(/*turns=*/64));
    bus.DropScratch();
  }

  void RunFor(emu::Time duration) {
    const emu::Time end = std::min(now_ + duration, emu::kNever / 2);
    do {
      now_ = std::clamp(adapter.NextDeadline(), now_, end);
      adapter.AdvanceTo(now_);
      Settle();
    } while (now_ < end);
  }

  void Receive(Bytes frame) {
    using Verdict = emu::ParsedFrame::Verdict;
    const emu::ParsedFrame parsed(link_, frame);
    if (parsed.verdict() == Verdict::kGood) {
      adapter.Receive(parsed.packet());
    } else if (parsed.verdict() == Verdict::kNotRdma) {
      adapter.Receive(emu::PlainFrame(frame));
    } else {
      adapter.CountBadFrame();
    }
  }

  CallbackBus bus;

 private:
  emu::AdapterConfig Reporting(emu::AdapterConfig config) const {
    config.report = family->Sink();
    return config;
  }

  void Send(const emu::Packet& packet) override { bus.SendFrame(emu::ToFrame(packet)); }
  void SendFrame(const emu::PlainFrame& frame) override { bus.SendFrame(emu::FrameOf(frame)); }
  void OnWork() override {}
  void OnCarrier(bool up) override { has_new_carrier_ = up; }

  const emu::LinkType link_;
  const uint16_t lid_;
  emu::Time now_{};
  bool has_new_carrier_ = false;

 public:
  emu::Adapter adapter;  // The last member, since it calls on the others until it is gone.
};

wick_status Drive(wick_adapter* handle, absl::FunctionRef<void(AdapterObject&)> action) {
  return Guard([&] {
    const Use<AdapterObject> own(handle);
    action(*own.shared());
    own->Settle();
  });
}

void CheckConfigAccess(uint32_t offset, uint32_t size) {
  Require(std::has_single_bit(size) && size <= 4 && offset % size == 0 &&
              offset < emu::internal::ConfigSpace::kBytes,
          "config space takes 1, 2 or 4 aligned bytes below 0x1000, not %d at %#x", size, offset);
}

void CheckBarAccess(uint64_t offset, size_t size) {
  Require(offset < emu::Adapter::kBarBytes && size <= emu::Adapter::kBarBytes - offset,
          "%d bytes at %#x do not lie within the BAR's %#x", size, offset, emu::Adapter::kBarBytes);
}

}  // namespace
}  // namespace wick::c

using namespace wick;
using namespace wick::c;

wick_status wick_adapter_create(const char* options, const wick_bus* bus, wick_extension* extension,
                                wick_log* log, wick_adapter** adapter) {
  return Guard([&] {
    wick_adapter*& out = Given(adapter, "adapter");
    const wick_bus callbacks = bus != nullptr ? *bus : wick_bus();
    Require((callbacks.dma_read == nullptr) == (callbacks.dma_write == nullptr),
            "give both dma_read and dma_write, or neither");
    Options given(options);
    std::string model = "cx6";
    given.Take("model", model);
    emu::AdapterConfig config = {.options = {.profile = Must(emu::LoadProfile(model)),
                                             .extension = ExtensionOf(extension),
                                             .transactions = SinkOf(log)}};
    config.link = emu::OwnLink(config.options.profile);
    given.Take("link", config.link);
    given.Take("node", config.node);
    given.Take("seed", config.seed);
    given.Take("strict", config.options.strict);
    given.Take("check", config.options.check);
    given.Finish();
    Require(config.node >= 1 && config.node <= emu::Fabric::kMaxNodes,
            "the node must be from 1 to %d", emu::Fabric::kMaxNodes);
    Require(config.options.profile.ports == 1, "%s has two ports, which only a fabric can have",
            model);
    GiveHandle(std::make_shared<AdapterObject>(std::move(config), callbacks), out);
  });
}

wick_status wick_adapter_config_read(wick_adapter* adapter, uint32_t offset, uint32_t size,
                                     uint32_t* value) {
  return Drive(adapter, [&](AdapterObject& own) {
    CheckConfigAccess(offset, size);
    Given(value, "value") = own.adapter.ConfigRead(offset, size);
  });
}

wick_status wick_adapter_config_write(wick_adapter* adapter, uint32_t offset, uint32_t size,
                                      uint32_t value) {
  return Drive(adapter, [&](AdapterObject& own) {
    CheckConfigAccess(offset, size);
    own.adapter.ConfigWrite(offset, size, value);
  });
}

wick_status wick_adapter_bar_read(wick_adapter* adapter, uint64_t offset, void* bytes,
                                  size_t size) {
  return Drive(adapter, [&](AdapterObject& own) {
    CheckBarAccess(offset, size);
    own.adapter.BarRead(offset, GivenBytes(bytes, size));
  });
}

wick_status wick_adapter_bar_write(wick_adapter* adapter, uint64_t offset, const void* bytes,
                                   size_t size) {
  return Drive(adapter, [&](AdapterObject& own) {
    CheckBarAccess(offset, size);
    own.adapter.BarWrite(offset, GivenBytes(bytes, size));
  });
}

wick_status wick_adapter_receive(wick_adapter* adapter, const void* frame, size_t size) {
  return Drive(adapter, [&](AdapterObject& own) {
    Require(size <= emu::PlainFrame::kMaxBytes, "no port takes a frame of %d bytes", size);
    own.Receive(GivenBytes(frame, size));
  });
}

wick_status wick_adapter_run_for(wick_adapter* adapter, uint64_t nanoseconds) {
  return Drive(adapter, [&](AdapterObject& own) {
    own.RunFor(absl::ToChronoNanoseconds(GivenTime(nanoseconds)));
  });
}

wick_status wick_adapter_reset(wick_adapter* adapter) {
  return Drive(adapter, [](AdapterObject& own) { own.adapter.Reset(); });
}

wick_status wick_adapter_memory_read(wick_adapter* adapter, uint64_t address, void* bytes,
                                     size_t size) {
  return Guard([&] {
    const MutableBytes to = GivenBytes(bytes, size);
    Use<AdapterObject>(adapter)->bus.ForOwnMemory(
        address, size, [&](Bytes part, size_t at) { std::ranges::copy(part, &to[at]); });
  });
}

wick_status wick_adapter_memory_write(wick_adapter* adapter, uint64_t address, const void* bytes,
                                      size_t size) {
  return Guard([&] {
    const Bytes from = GivenBytes(bytes, size);
    Use<AdapterObject>(adapter)->bus.ForOwnMemory(address, size, [&](MutableBytes part, size_t at) {
      std::copy_n(&from[at], part.size(), part.begin());
    });
  });
}
