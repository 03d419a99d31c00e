#include "wick/emu/scoreboard.h"

#include "entries.h"
#include "packet_matcher.h"
#include "write_matcher.h"

namespace wick::emu {
namespace {

// Reads change nothing, and may be cached, repeated and reordered. What comes in is the stimulus.
bool IsCompared(const Transaction& transaction) {
  return transaction.kind != Transaction::Kind::kRead &&
         transaction.kind != Transaction::Kind::kPacketIn;
}

}  // namespace

struct Scoreboard::State {
  LinkType link;
  // Each of these depends on timing, or is the sender's to choose.
  internal::IgnoredFields ignored = {"cqe.timestamp", "ip.id", "aeth.credits", "bth.ack_request"};
  std::deque<internal::KeptTransaction> model{}, design{};
  // For each in `design`, its place among all the transactions that the design has ever made.
  std::vector<uint64_t> numbers{};
  uint64_t count = 0;
};

Scoreboard::Scoreboard(LinkType link) : state_(new State{link}) {}
Scoreboard::Scoreboard(Scoreboard&&) noexcept = default;
Scoreboard& Scoreboard::operator=(Scoreboard&&) noexcept = default;
Scoreboard::~Scoreboard() = default;

absl::Status Scoreboard::Ignore(std::string_view field) {
  constexpr std::string_view kRawBytes[] = {"payload", "mailbox", "firmware_page", "mini_cqes"};
  if (!internal::IsFieldOfEntry(field) && !internal::PacketMatcher::IsField(field) &&
      std::ranges::count(kRawBytes, field) == 0) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the scoreboard compares no field called '%s'; it has the likes of cqe.byte_cnt, "
        "eqe.number, bth.psn and payload",
        field));
  }
  state_->ignored.emplace(field);
  return absl::OkStatus();
}

void Scoreboard::FromModel(const Transaction& transaction) {
  if (IsCompared(transaction)) state_->model.emplace_back(transaction);
}

void Scoreboard::FromDesign(const Transaction& transaction) {
  ++state_->count;
  if (!IsCompared(transaction)) return;
  state_->design.emplace_back(transaction);
  state_->numbers.push_back(state_->count);
}

std::optional<Difference> Scoreboard::Compare() {
  const auto model = std::exchange(state_->model, {}), design = std::exchange(state_->design, {});
  const auto numbers = std::exchange(state_->numbers, {});
  internal::WriteMatcher writes(state_->ignored);
  internal::PacketMatcher packets(state_->link, state_->ignored);
  const auto is_packet = [](const Transaction& each) {
    return each.kind == Transaction::Kind::kPacketOut;
  };
  for (const Transaction& each : model)
    is_packet(each) ? packets.Expect(each) : writes.Expect(each);
  for (size_t i = 0; i < design.size(); ++i) {
    std::optional<Difference> found =
        is_packet(design[i]) ? packets.Take(design[i]) : writes.Take(design[i]);
    if (!found) continue;
    absl::StrAppendFormat(&found->text, "; at the design's transaction %d, its %s", numbers[i],
                          design[i].ToString());
    return found;
  }
  const std::optional<Difference> missing = writes.FindMissing();
  return missing ? missing : packets.FindMissing();
}

}  // namespace wick::emu
