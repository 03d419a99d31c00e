// The key layer by itself, with a transform that changes both the bytes and their number.
#include <gtest/gtest.h>

#include "memory/keys.h"

namespace wick::emu::internal {
namespace {

// On the wire, each three bytes of memory are followed by a '|'. Letters are upper case there.
class Framer final : public Transform {
 public:
  Range InMemory(Range on_wire) const override {
    const u64 first = on_wire.offset / 4, end = (on_wire.offset + on_wire.length + 3) / 4;
    return {first * 3, static_cast<u32>(end - first) * 3};
  }
  void ToWire(Range on_wire, Bytes memory, MutableBytes wire) override {
    for (size_t i = 0, at = on_wire.offset % 4; i < wire.size(); ++i, ++at) {
      wire[i] = at % 4 == 3 ? '|' : std::toupper(memory[at - at / 4]);
    }
  }
  void ToMemory(Range on_wire, Bytes wire, MutableBytes memory) override {
    for (size_t i = 0, at = on_wire.offset % 4; i < wire.size(); ++i, ++at) {
      if (at % 4 != 3) memory[at - at / 4] = std::tolower(wire[i]);
    }
  }
};

class KeyTransform : public ::testing::Test, private Bus {
 protected:
  // The transformed key joins two pieces of one page, "abcd" and "efghi".
  KeyTransform() {
    dma_.set_enabled(true);
    std::ranges::copy(std::string_view("abcd..efghi."), page_);
    Mkey& direct = AddKey(fw::AccessMode::kMtt, sizeof(page_));
    direct.table = {fw::kMttReadable | fw::kMttWritable};
    plain_ = direct.number << 8;
    Mkey& indirect = AddKey(fw::AccessMode::kKlm, 16);
    indirect.table = {u64{4} << 32 | plain_, 0, u64{5} << 32 | plain_, 6};
    indirect.transform = std::make_unique<Framer>();
    framed_ = indirect.number << 8;
  }

  KeyFault Resolve(u32 key, u64 address, u32 length, u8 right) {
    list_.Clear();
    return keys_.Resolve(key, address, length, {&pd_, 0, right}, list_);
  }
  std::string Read(u64 address, u32 length) {
    EXPECT_EQ(Resolve(framed_, address, length, right::kRemoteRead), KeyFault::kNone);
    std::string text(length, '?');
    Flatten(list_.view(), reinterpret_cast<u8*>(text.data()));
    return text;
  }
  void Write(u32 key, u64 address, std::string_view text) {
    ASSERT_EQ(Resolve(key, address, text.size(), right::kRemoteWrite), KeyFault::kNone);
    const Bytes payload(reinterpret_cast<const u8*>(text.data()), text.size());
    list_.Fill({&payload, 1});
  }
  std::string Memory() const { return {page_, page_ + 12}; }

  u32 plain_, framed_;

 private:
  Page Translate(u64 /*page_address*/) override { return {page_, /*writable=*/true}; }
  void Interrupt(u64 /*address*/, u32 /*data*/) override {}

  Mkey& AddKey(fw::AccessMode mode, u64 length) {
    Mkey& key = keys_.table.Add(std::make_unique<Mkey>());
    key.mode = mode;
    key.length = length;
    key.page_shift = fw::kPageShift;
    key.pd = Ref(pd_);
    key.rights = UINT8_MAX;
    return key;
  }

  alignas(fw::kPageSize) u8 page_[fw::kPageSize] = {};
  AdapterConfig config_;
  Time now_{};
  Dma dma_{*this, config_, now_};
  Pd pd_;
  Keys keys_{dma_, {0x10, 0x20}};
  SpanList list_;
};

TEST_F(KeyTransform, AnyRangeReadsAsThatPartOfTheWhole) {
  const std::string whole = "ABC|DEF|GHI|";
  for (u32 from = 0; from < whole.size(); ++from) {
    for (u32 length = 1; from + length <= whole.size(); ++length) {
      EXPECT_EQ(Read(from, length), whole.substr(from, length));
    }
  }
}

TEST_F(KeyTransform, AWriteToPartsOfBlocksLeavesTheirRest) {
  Write(framed_, 2, "X|YZ");
  EXPECT_EQ(Memory(), "abxy..zfghi.");
}

TEST_F(KeyTransform, AWriteThatWasResolvedButNeverFilledStoresNothing) {
  ASSERT_EQ(Resolve(framed_, 0, 4, right::kRemoteWrite), KeyFault::kNone);
  Write(plain_, 4, "QQ");
  EXPECT_EQ(Memory(), "abcdQQefghi.");
}

TEST_F(KeyTransform, MissingMemoryAndAtomicsAreRefused) {
  EXPECT_EQ(Resolve(framed_, 8, 8, right::kRemoteWrite), KeyFault::kPastEntries);
  EXPECT_EQ(Resolve(framed_, 0, 8, right::kAtomic), KeyFault::kNoRight);
}

}  // namespace
}  // namespace wick::emu::internal
