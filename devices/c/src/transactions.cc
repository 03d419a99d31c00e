// Logs of transactions, and scoreboards.
#include "objects.h"
#include "wick/emu/scoreboard.h"

namespace wick::c {
namespace {

static_assert(WICK_PACKET_IN == static_cast<int>(emu::Transaction::Kind::kPacketIn));
static_assert(WICK_FOR_EQE == static_cast<int>(emu::Transaction::Purpose::kEqe));

struct LogObject : ObjectOf<LogObject> {
  static constexpr const char* kKind = "log";

  Facts Describe() override { return {{"size", kept.size()}}; }

  std::deque<std::pair<emu::Transaction, std::vector<uint8_t>>> kept;
  std::vector<uint8_t> taken;
};

struct ScoreboardObject : ObjectOf<ScoreboardObject> {
  static constexpr const char* kKind = "scoreboard";

  explicit ScoreboardObject(emu::LinkType link) : scoreboard(link) {}

  emu::Scoreboard scoreboard;
};

emu::Transaction GivenTransaction(uint32_t kind, uint64_t address, Bytes bytes) {
  Require(kind <= WICK_PACKET_IN, "%d is no kind of transaction", kind);
  return {static_cast<emu::Transaction::Kind>(kind), address, bytes};
}

}  // namespace

emu::TransactionSink SinkOf(wick_log* handle) {
  if (handle == nullptr) return nullptr;
  return [weak = std::weak_ptr(Use<LogObject>(handle).shared())](const emu::Transaction& each) {
    const std::shared_ptr<LogObject> log = weak.lock();
    if (!log) return;
    const std::lock_guard guard(log->family->mutex);
    log->kept.emplace_back(each, std::vector(each.bytes.begin(), each.bytes.end()));
  };
}

}  // namespace wick::c

using namespace wick;
using namespace wick::c;

wick_status wick_log_create(wick_log** log) {
  return Guard([&] { GiveHandle(std::make_shared<LogObject>(), Given(log, "log")); });
}

wick_status wick_log_next(wick_log* log, wick_transaction* transaction) {
  return GuardUnlessEmpty([&] {
    const Use<LogObject> own(log);
    wick_transaction& out = Given(transaction, "transaction");
    if (own->kept.empty()) return false;
    auto& [oldest, bytes] = own->kept.front();
    own->taken = std::move(bytes);
    out = {oldest.address,
           own->taken.data(),
           own->taken.size(),
           static_cast<uint64_t>(oldest.time.count()),
           static_cast<uint32_t>(oldest.kind),
           static_cast<uint32_t>(oldest.purpose),
           oldest.queue,
           oldest.node};
    own->kept.pop_front();
    return true;
  });
}

wick_status wick_log_read(wick_log* log, size_t offset, void* bytes, size_t size) {
  return Guard([&] {
    const Use<LogObject> own(log);
    std::ranges::copy(GivenRange("transaction", own->taken, offset, size),
                      GivenBytes(bytes, size).begin());
  });
}

wick_status wick_scoreboard_create(const char* options, wick_scoreboard** scoreboard) {
  return Guard([&] {
    Options given(options);
    auto link = emu::LinkType::kInfiniBand;
    given.Take("link", link);
    given.Finish();
    GiveHandle(std::make_shared<ScoreboardObject>(link), Given(scoreboard, "scoreboard"));
  });
}

wick_status wick_scoreboard_ignore(wick_scoreboard* scoreboard, const char* field) {
  return Guard([&] {
    Must(Use<ScoreboardObject>(scoreboard)->scoreboard.Ignore(GivenText(field, "field")));
  });
}

wick_status wick_scoreboard_from_model(wick_scoreboard* scoreboard,
                                       const wick_transaction* transaction) {
  return Guard([&] {
    const Use<ScoreboardObject> own(scoreboard);
    const wick_transaction& given = Given(transaction, "transaction");
    Require(given.purpose <= WICK_FOR_EQE, "%d is no purpose of a transaction", given.purpose);
    emu::Transaction model =
        GivenTransaction(given.kind, given.address, GivenBytes(given.bytes, given.size));
    model.purpose = static_cast<emu::Transaction::Purpose>(given.purpose);
    model.queue = given.queue;
    own->scoreboard.FromModel(model);
  });
}

wick_status wick_scoreboard_from_design(wick_scoreboard* scoreboard, uint32_t kind,
                                        uint64_t address, const void* bytes, size_t size) {
  return Guard([&] {
    Use<ScoreboardObject>(scoreboard)
        ->scoreboard.FromDesign(GivenTransaction(kind, address, GivenBytes(bytes, size)));
  });
}

wick_status wick_scoreboard_compare(wick_scoreboard* scoreboard, const char** field) {
  return Guard([&] {
    const Use<ScoreboardObject> own(scoreboard);
    const char*& out = Given(field, "field");
    const std::optional<emu::Difference> found = own->scoreboard.Compare();
    out = HandOut(found ? found->field : "");
    if (found) Fail(WICK_DIFFERENT, "%s", found->text);
  });
}
