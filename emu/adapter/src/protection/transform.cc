#include "protection/transform.h"

namespace wick::emu::internal {
namespace {

// A message that is given up in mid-block leaves that block unfinished for good, so their number
// needs a limit.
constexpr size_t kMostUnfinished = 256;

u64 YieldOfAll(const Transform::Filters& filters, u64 bytes) {
  for (const auto& filter : filters) bytes = filter->Yield(bytes);
  return bytes;
}

// Where the block starts that gives this byte of output.
u64 InputBehind(const Filter& filter, u64 output) {
  return output / filter.block_out * filter.block_in;
}

}  // namespace

u64 Transform::WireBytes(u64 memory_bytes) const { return YieldOfAll(to_wire_, memory_bytes); }

Transform::Starts Transform::StartsToWire(u64 wire_offset) const {
  Starts starts{};
  starts[to_wire_.size()] = wire_offset;
  for (size_t i = to_wire_.size(); i-- > 0;) starts[i] = InputBehind(*to_wire_[i], starts[i + 1]);
  return starts;
}

// A block whose data has all been stored must still be seen again if its field is to come.
Transform::Starts Transform::StartsToMemory(u64 wire_offset) const {
  Starts starts = {wire_offset};
  for (size_t i = 0; i < to_memory_.size(); ++i) starts[i + 1] = to_memory_[i]->Yield(starts[i]);
  for (size_t i = to_memory_.size(); i-- > 0;) {
    const Filter& filter = *to_memory_[i];
    starts[i] =
        std::min(starts[i] - starts[i] % filter.block_in, InputBehind(filter, starts[i + 1]));
  }
  return starts;
}

Bytes Transform::Run(const Filters& filters, const Starts& starts, Bytes in, Work& work) {
  work.bad.reset();
  for (size_t i = 0; i < filters.size(); ++i) {
    const Filter& filter = *filters[i];
    const u64 block = starts[i] / filter.block_in, size = filter.Yield(in.size());
    std::vector<u8>& out = work.outputs[i % 2];
    if (out.size() < size) out.resize(size);
    filter.Run(block, in, out.data(), work.bad);
    in = Bytes(out).first(size).subspan(starts[i + 1] - block * filter.block_out);
  }
  return in;
}

Transform::Range Transform::SourceOf(Range on_wire) const {
  u64 end = on_wire.end();
  for (size_t i = to_wire_.size(); i-- > 0;) end = to_wire_[i]->Need(end);
  const u64 start = StartsToWire(on_wire.offset)[0];
  return {start, static_cast<u32>(end - start)};
}

Bytes Transform::ToWire(Range on_wire, Bytes source, Work& work) const {
  return Run(to_wire_, StartsToWire(on_wire.offset), source, work).first(on_wire.length);
}

std::optional<Transform::Range> Transform::TargetOf(Range on_wire) const {
  const Starts starts = StartsToMemory(on_wire.offset);
  if (starts[0] != on_wire.offset && !unfinished_.contains(on_wire.offset)) return std::nullopt;
  const u64 start = starts[to_memory_.size()];
  return Range{start, static_cast<u32>(YieldOfAll(to_memory_, on_wire.end()) - start)};
}

MutableBytes Transform::RoomFor(Range on_wire, Work& work) const {
  const auto earlier = unfinished_.find(on_wire.offset);
  const Bytes head = earlier != unfinished_.end() ? Bytes(earlier->second) : Bytes();
  work.input.resize(head.size() + on_wire.length);
  std::ranges::copy(head, work.input.begin());
  return MutableBytes(work.input).last(on_wire.length);
}

Bytes Transform::ToMemory(Range on_wire, Work& work) {
  if (last_resumed_ && *last_resumed_ != on_wire.offset) unfinished_.erase(*last_resumed_);
  last_resumed_ = on_wire.offset;
  if (const u64 left = on_wire.end() - StartsToMemory(on_wire.end())[0]) {
    if (unfinished_.size() == kMostUnfinished) unfinished_.erase(unfinished_.begin());
    const Bytes tail = Bytes(work.input).last(left);
    unfinished_[on_wire.end()].assign(tail.begin(), tail.end());
  }
  return Run(to_memory_, StartsToMemory(on_wire.offset), work.input, work);
}

}  // namespace wick::emu::internal
