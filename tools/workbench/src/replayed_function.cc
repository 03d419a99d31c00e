#include "replayed_function.h"

#include <linux/pci_regs.h>
#include <sys/eventfd.h>

#include "wick/driver/internal/barriers.h"
#include "wick/fw/bar.h"
#include "wick/fw/decode.h"
#include "wick/internal/channel/health.h"
#include "wick/internal/channel/remote_function.h"
#include "wick/trace/recorder.h"

namespace wick::tool {
namespace {

using internal::WatchedRing;
using CommandLane = internal::CommandQueue::Lane;

constexpr uint64_t kChunkBytes = 1 << 20, kMostChunks = 60'000;
constexpr absl::Duration kCommandPatience = absl::Seconds(60);

uint32_t TokenOf(const fw::Eqe& fault) {
  return fault.sub_type() == fw::kWqeFault ? fault.wqe_token() & fw::kQueueNumberMask
                                           : fault.fault_queue();
}

template <class Entry>
std::optional<Entry> IfFresh(const uint8_t* entry, const WatchedRing& ring) {
  if (entry == nullptr) return std::nullopt;
  const auto last = internal::LoadOnce<uint8_t>(entry + sizeof(Entry) - 1);
  if ((last & 1) != ((ring.done & ring.entries) != 0)) return std::nullopt;
  internal::DmaReadBarrier();
  return fw::Load<Entry>(entry);
}

}  // namespace

ReplayedFunction::ReplayedFunction(std::unique_ptr<PciFunction> function, uint32_t recorded,
                                   Renumbering& numbers)
    : recorded_(recorded),
      numbers_(numbers),
      function_(std::move(function)),
      dma_(
          *function_, [] { return false; }, parked_),
      commands_(*function_, dma_),
      pages_(dma_, {std::bind_front(&ReplayedFunction::Execute, this, CommandLane::kPages)}) {
  // The recorded driver took its bus addresses from the bottom, so the replay's own start halfway
  // up.
  dma_.StartAt(function_->IovaRanges().back().last / 2 + 1);
}

ReplayedFunction::~ReplayedFunction() { function_->Reset().IgnoreError(); }

absl::Status ReplayedFunction::Boot() {
  const auto await_firmware = [this] {
    const absl::Time deadline = function_->Now() + kCommandPatience;
    while (internal::ReadAs<fw::Initializing>(*function_, fw::reg::kInitializing).busy()) {
      WICK_RETURN_IF_ERROR(internal::FailureOf(*function_));
      if (function_->Now() > deadline)
        return absl::DeadlineExceededError("the firmware does not boot");
      function_->WaitUntil(function_->Now() + absl::Milliseconds(2), -1);
    }
    return absl::OkStatus();
  };
  function_->WriteConfig(PCI_COMMAND, (function_->ReadConfig(PCI_COMMAND) & 0xffff) |
                                          PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
  WICK_RETURN_IF_ERROR(await_firmware());
  WICK_RETURN_IF_ERROR(commands_.Start());
  return await_firmware();
}

// The memory at a recorded bus address, which is mapped on first use. Null if it cannot be: the
// adapter then meets a DMA fault there.
uint8_t* ReplayedFunction::At(uint64_t address) {
  const uint64_t start = address / kChunkBytes * kChunkBytes;
  auto chunk = chunks_.find(start);
  if (chunk == chunks_.end()) {
    if (chunks_.size() == kMostChunks) return nullptr;
    auto memory = internal::Mapping::Anonymous(kChunkBytes);
    if (!memory.ok() || !function_->MapDma(memory->bytes(), kChunkBytes, start, true).ok())
      return nullptr;
    chunk = chunks_.emplace(start, *std::move(memory)).first;
  }
  return chunk->second.bytes() + (address - start);
}

void ReplayedFunction::Touch(uint64_t address, uint64_t size) {
  size += address % kChunkBytes;
  for (uint64_t done = 0; done < size && At(address + done) != nullptr;) done += kChunkBytes;
}

void ReplayedFunction::Write(const WatchedRing& ring, uint32_t index, Bytes bytes) {
  const uint64_t size = uint64_t{ring.entries} * ring.stride;
  for (size_t done = 0; done < bytes.size(); done += fw::kSegmentBytes) {
    uint8_t* to = At(ring.memory.AddressOf((uint64_t{index} * ring.stride + done) % size));
    if (to != nullptr) std::memcpy(to, &bytes[done], fw::kSegmentBytes);
  }
}

void ReplayedFunction::SetRecord(const WatchedRing& ring) {
  internal::DmaWriteBarrier();
  if (uint8_t* record = At(ring.record & ~uint64_t{3}))
    internal::StoreOnce(record, fw::Be32(ring.done & fw::kRingIndexMask));
}

absl::StatusOr<uint8_t*> ReplayedFunction::Uar(uint32_t index) {
  uint8_t*& page = uars_[index].first;
  if (page != nullptr) return page;
  WICK_ASSIGN_OR_RETURN(const UarMapping mapping, function_->MapUar(index, false));
  return page = mapping.page;
}

absl::Status ReplayedFunction::RingUar(uint32_t index, uint32_t offset, Bytes bytes) {
  WICK_ASSIGN_OR_RETURN(uint8_t* const page, Uar(index));
  internal::MmioWriteBarrier();
  bytes.size() == sizeof(uint64_t)
      ? internal::StoreOnce(page + offset, fw::Load<uint64_t>(bytes.data()))
      : internal::StoreOnce(page + offset, fw::Load<uint32_t>(bytes.data()));
  if (DataPathObserver* observer = function_->observer())
    observer->OnDoorbell(index, offset, bytes);
  return absl::OkStatus();
}

absl::Status ReplayedFunction::Ring(const trace::Record& doorbell) {
  const uint32_t half = uars_[doorbell.queue].second++ % 2;
  return RingUar(doorbell.queue, fw::uar::kBlueFlame + half * fw::uar::kBlueFlameHalf,
                 doorbell.body);
}

absl::Status ReplayedFunction::DrainEvents() {
  eventfd_t count = 0;
  eventfd_read(function_->interrupt_fd(), &count);
  WICK_RETURN_IF_ERROR(internal::FailureOf(*function_));
  for (auto& [number, ring] : queues_.events) {
    const uint32_t before = ring.done;
    while (const auto event = IfFresh<fw::Eqe>(At(ring.AddressOf(ring.done)), ring)) {
      if (event->type() == fw::EventType::kPageRequest) page_requests_.push_back(*event);
      if (event->type() == fw::EventType::kPageFault) faults_.push_back(*event);
      if (++ring.done - before == ring.entries) break;
    }
    if (ring.done == before) continue;
    const auto doorbell = fw::EqDoorbell().set_eqn(number).set_consumer_index(ring.done);
    WICK_RETURN_IF_ERROR(RingUar(ring.uar, fw::uar::kArmEq, fw::AsBytes(doorbell)));
  }
  return absl::OkStatus();
}

absl::Status ReplayedFunction::Serve() {
  WICK_RETURN_IF_ERROR(DrainEvents());
  while (!page_requests_.empty()) {
    const fw::Eqe request = page_requests_.front();
    page_requests_.pop_front();
    WICK_RETURN_IF_ERROR(
        pages_.Serve(request.function_id(), static_cast<int32_t>(request.num_pages())));
  }
  return absl::OkStatus();
}

absl::Status ReplayedFunction::Execute(CommandLane lane, Bytes input, MutableBytes output) {
  return commands_.Execute(lane, input, output, kCommandPatience,
                           [&] { return lane == CommandLane::kPages ? DrainEvents() : Serve(); });
}

absl::Status ReplayedFunction::GivePages(const trace::Record& query) {
  const uint16_t stage = fw::Peek<fw::CommandHeader>(query.input()).op_mod();
  return stage == fw::kRuntimePages ? absl::OkStatus() : pages_.GiveForStage(stage);
}

// Maps a direct key's pages, or renumbers an indirect key's entries.
void ReplayedFunction::PrepareTable(const fw::MkeyContext& key, MutableBytes table) {
  if (fw::ModeOf(key) != fw::AccessMode::kMtt) {
    for (size_t at = 0; at + sizeof(fw::DataSegment) <= table.size();
         at += sizeof(fw::DataSegment)) {
      auto entry = fw::Load<fw::DataSegment>(&table[at]);
      fw::Store(&table[at], entry.set_lkey(numbers_.FindKey(recorded_, entry.lkey())));
    }
    return;
  }
  const uint64_t page_bytes = uint64_t{1}
                              << std::max<uint32_t>(key.log_page_size(), fw::kPageShift);
  // Of a large page, only what the key covers.
  uint64_t skip = page_bytes > kChunkBytes ? key.start_addr() % page_bytes : 0;
  uint64_t left = page_bytes > kChunkBytes ? key.len() : UINT64_MAX;
  for (size_t at = 0; at + sizeof(uint64_t) <= table.size(); at += sizeof(uint64_t)) {
    const uint64_t entry = fw::Be64(fw::Load<uint64_t>(&table[at]));
    const uint64_t size = std::min(page_bytes - skip, left);
    if (entry != 0) Touch((entry & -page_bytes) + std::exchange(skip, 0), size);
    left -= size;
  }
}

void ReplayedFunction::KeepPages(MutableBytes table) {
  constexpr uint64_t kEntriesPerOctoword = 2;
  if (!keeps_pages || !table_change_.offset_valid() ||
      fw::ModeOf(table_key_) != fw::AccessMode::kMtt)
    return;
  uint64_t place = (uint64_t{table_change_.xlt_offset_47_16()} << 16 | table_change_.xlt_offset()) *
                   kEntriesPerOctoword;
  for (size_t at = 0; at + sizeof(uint64_t) <= table.size(); at += sizeof(uint64_t)) {
    uint64_t& kept = keys_[table_key_index_].kept[place++];
    if (const auto entry = fw::Load<uint64_t>(&table[at]); entry != 0) kept = entry;
    fw::Store(&table[at], kept);
  }
}

// Maps and initialises the rings that a command makes, since the adapter never initialises one.
void ReplayedFunction::PrepareRings(Bytes input) {
  internal::WatchedQueues trial;
  const auto header = fw::Peek<fw::ModifyCq>(input);
  // Only what the command may name is worth copying.
  for (const auto& [number, umem] : queues_.umems) {
    if (header.uid() != 0) trial.umems.emplace(number, umem);
  }
  const bool resizes = header.opcode() == fw::ModifyCq::kOpcode;
  const bool is_written_by_adapter = resizes || header.opcode() == fw::CreateCq::kOpcode ||
                                     header.opcode() == fw::CreateEq::kOpcode;
  for (const WatchedRing* ring : trial.Learn(input, {})) {
    if (!resizes && ring->record != 0) SetRecord(*ring);
    for (uint32_t i = 0; i < ring->entries; ++i) {
      uint8_t* last = At(ring->AddressOf(i) + ring->stride - 1);
      if (last == nullptr) break;
      // Marks the entry as invalid, with the owner bit of the second lap.
      if (is_written_by_adapter) *last = 0xf1;
    }
  }
  for (const auto& [number, umem] : trial.umems) {
    if (header.opcode() != fw::CreateUmem::kOpcode || number != 0) continue;
    for (const uint64_t page : umem.pages) Touch(page, uint64_t{1} << umem.shift);
  }
}

absl::Status ReplayedFunction::Prepare(trace::Record& command) {
  const MutableBytes input = MutableBytes(command.body).first(command.queue);
  switch (fw::Peek<fw::CommandHeader>(input).opcode()) {
    case fw::CreateMkey::kOpcode:
      PrepareTable(fw::Peek<fw::CreateMkey>(input).mkc(),
                   input.subspan(std::min(input.size(), sizeof(fw::CreateMkey))));
      break;
    case fw::CreateCq::kOpcode: {
      // A trace has each completion whole.
      auto create = fw::Peek<fw::CreateCq>(input);
      fw::Poke(input, create.set_cqc(create.cqc().set_cqe_comp_en(false)));
      break;
    }
    case fw::PageFaultResume::kOpcode: {
      auto resume = fw::Peek<fw::PageFaultResume>(input);
      if (const auto fault = faults_by_recorded_token_.extract(resume.token())) {
        fw::Poke(
            input,
            resume.set_token(TokenOf(fault.mapped())).set_wq_number(fault.mapped().fault_queue()));
      }
      break;
    }
    case fw::DisableHca::kOpcode:
      for (int tries = 0; pages_.lent() != 0 && tries < 1000; ++tries) {
        WICK_RETURN_IF_ERROR(pages_.Take(0, pages_.lent()).status());
      }
      break;
    default: break;
  }
  PrepareRings(input);
  return absl::OkStatus();
}

void ReplayedFunction::Learn(const trace::Record& recorded, const trace::Record& actual) {
  constexpr size_t kFewPages = 1024;
  const Bytes input = actual.input();
  queues_.Learn(input, actual.output());
  const auto header = fw::Peek<fw::QpToReset>(input);
  if (header.opcode() == fw::QpToReset::kOpcode) {
    for (const auto* rings : {&queues_.sends, &queues_.receives}) {
      if (const auto ring = rings->find(header.qpn()); ring != rings->end())
        SetRecord(ring->second);
    }
  }
  const auto made = NewNumberIn(recorded);
  if (!made) return;
  const auto number = static_cast<uint32_t>(made->ValueIn(actual.body));
  numbers_.Learn(recorded_, made->meaning, made->ValueIn(recorded.body), number);
  if (made->meaning != Meaning::kKey) return;
  Key& key = keys_[number] = {fw::Peek<fw::CreateMkey>(input).mkc(), {}};
  key.pages.shift = key.context.log_page_size();
  key.pages.offset = key.context.start_addr() % (uint64_t{1} << key.pages.shift);
  for (size_t at = sizeof(fw::CreateMkey);
       at + sizeof(uint64_t) <= input.size() && key.pages.pages.size() < kFewPages;
       at += sizeof(uint64_t)) {
    key.pages.pages.push_back(fw::Be64(fw::Load<uint64_t>(&input[at])) >> fw::kPageShift
                                                                              << fw::kPageShift);
  }
}

absl::StatusOr<trace::Record> ReplayedFunction::RunCommand(const trace::Record& recorded) {
  trace::Record actual = recorded;
  numbers_.Apply(actual);
  WICK_RETURN_IF_ERROR(Prepare(actual));
  const MutableBytes output = MutableBytes(actual.body).subspan(actual.queue);
  std::ranges::fill(output, 0);
  const absl::Status status = Execute(CommandLane::kOrdinary, actual.input(), output);
  if (status.ok()) Learn(recorded, actual);
  // A refusal is a reply like any other.
  if (!status.ok() && output[0] == 0) return status;
  return actual;
}

void ReplayedFunction::WriteSend(const trace::Record& record) {
  std::vector<uint8_t> bytes = record.body;
  if (record.kind == trace::Kind::kTable) {
    KeepPages(bytes);
    PrepareTable(table_key_, bytes);
    const Key& key = keys_[table_place_.lkey() >> 8];
    const bool is_physical = fw::ModeOf(key.context) == fw::AccessMode::kPhysical;
    const uint64_t offset = table_place_.addr() - key.context.start_addr();
    if (!is_physical && (offset > UINT32_MAX || !key.pages.Holds(offset + bytes.size()))) return;
    for (size_t i = 0; i < bytes.size(); ++i) {
      uint8_t* to = At(is_physical ? table_place_.addr() + i : key.pages.AddressOf(offset + i));
      if (to != nullptr) *to = bytes[i];
    }
    return;
  }
  const auto ring = queues_.sends.find(record.queue);
  if (ring == queues_.sends.end()) return;
  const internal::SendShape shape(bytes, record.flags);
  constexpr size_t kTableStart =
      sizeof(fw::ControlSegment) + sizeof(fw::UmrSegment) + sizeof(fw::MkeyContext);
  if (shape.umr != 0 && bytes.size() >= kTableStart) {
    const uint64_t mask = fw::Load<fw::UmrSegment>(&bytes[shape.umr]).mkey_mask();
    const auto next = fw::Load<fw::MkeyContext>(&bytes[kTableStart - sizeof(fw::MkeyContext)]);
    fw::MkeyContext& key = keys_[fw::Load<fw::ControlSegment>(bytes.data()).imm() >> 8].context;
    if (mask & fw::umr_mask::kPageSize) key.set_log_page_size(next.log_page_size());
    if (mask & fw::umr_mask::kStartAddress) key.set_start_addr(next.start_addr());
    if (mask & fw::umr_mask::kLength) key.set_len(next.len());
    const MutableBytes rest = MutableBytes(bytes).subspan(kTableStart);
    table_key_ = key;
    table_place_ = fw::Peek<fw::DataSegment>(rest);
    table_change_ = fw::Load<fw::UmrSegment>(&bytes[shape.umr]);
    table_key_index_ = fw::Load<fw::ControlSegment>(bytes.data()).imm() >> 8;
    if (shape.data == 0) {
      KeepPages(rest);
      PrepareTable(key, rest);
    }
  }
  TouchBuffers(record);
  Write(ring->second, record.index, bytes);
  ring->second.done = (record.index + fw::BlocksFor(bytes.size() / fw::kSegmentBytes)) & 0xffff;
  SetRecord(ring->second);
}

// A physical key has no table that would have named its pages.
void ReplayedFunction::TouchBuffers(const trace::Record& record) {
  for (const NamedField& each : FieldsOf(record)) {
    if (each.field.name != "lkey") continue;
    const auto buffer =
        fw::Peek<fw::DataSegment>(Bytes(record.body).subspan(each.field.first_bit / 8 - 4));
    const auto key = keys_.find(buffer.lkey() >> 8);
    if (key != keys_.end() && fw::ModeOf(key->second.context) == fw::AccessMode::kPhysical) {
      Touch(buffer.addr(), buffer.byte_count());
    }
  }
}

void ReplayedFunction::PostReceive(const trace::Record& record) {
  auto& rings = record.flags == trace::kOfSharedQueue ? queues_.shared_receives : queues_.receives;
  const auto ring = rings.find(record.queue);
  if (ring == rings.end()) return;
  TouchBuffers(record);
  Write(ring->second, record.index, record.body);
  ring->second.done = (ring->second.done + 1) & 0xffff;
  SetRecord(ring->second);
}

std::optional<fw::Cqe> ReplayedFunction::Poll(uint32_t cqn) {
  const auto found = queues_.completions.find(cqn);
  if (found == queues_.completions.end()) return std::nullopt;
  WatchedRing& ring = found->second;
  const auto cqe =
      IfFresh<fw::Cqe>(At(ring.AddressOf(ring.done) + ring.stride - sizeof(fw::Cqe)), ring);
  if (!cqe || cqe->opcode() == fw::CqeOpcode::kInvalid) return std::nullopt;
  ++ring.done;
  SetRecord(ring);
  return cqe;
}

absl::Status ReplayedFunction::ResumeFaults() {
  for (const fw::Eqe& fault : std::exchange(faults_, {})) {
    const auto resume = fw::PageFaultResume()
                            .set_page_fault_type(fault.fault_type())
                            .set_token(TokenOf(fault))
                            .set_wq_number(fault.fault_queue());
    fw::PageFaultResume::Reply reply;
    const absl::Status status =
        Execute(CommandLane::kOrdinary, fw::AsBytes(resume), fw::AsMutableBytes(reply));
    // It is refused if its QP has gone.
    if (reply.status() == fw::CommandStatus::kOk) WICK_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

bool ReplayedFunction::TakeFault(const fw::Eqe& recorded) {
  if (faults_.empty()) return false;
  faults_by_recorded_token_[TokenOf(recorded)] = faults_.front();
  faults_.pop_front();
  return true;
}

}  // namespace wick::tool
