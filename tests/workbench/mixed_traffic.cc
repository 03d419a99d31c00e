// RC, UC, UD, XRC, DC and paged traffic at once, under every kind of fault:
//
//   mixed_traffic [SEEDS [FIRST]]
#include <cstdio>
#include <random>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "driver/sparse_memory.h"

namespace wick::testing {
namespace {

using Kind = Completion::Kind;

// Each request has a slot of its own on both sides. After the slots come the receives' buffers, and
// the word that atomics count in.
constexpr size_t kRequests = 8, kSlot = 8192, kReceives = 2 * kRequests;
constexpr size_t kWord = (kRequests + kReceives) * kSlot, kBytes = kWord + kSlot;
constexpr uint64_t kAccessKey = 7;

enum class Service : uint8_t { kRc, kUc, kUd, kXrc, kDc, kPaged };

using Tally = std::map<std::string, uint64_t>;

void Expect(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(invariant);
}

// One side's memory and queues.
struct Side {
  Side(const Device& device, const QpOptions& options, bool is_paged)
      : end(device, {.qp = options, .memory_bytes = 1}),
        region(is_paged ? memory.Register(end.pd)
                        : Must(Mr::Register(end.pd, memory.at(), kBytes, Access::kAll))) {}

  SparseMemory memory{kBytes};
  Endpoint end;
  Mr region;
};

class Flow {
 public:
  Flow(Service service, const Device& from, const Device& to, std::mt19937_64& random)
      : service_(service),
        random_(random),
        domain_(Must(XrcDomain::Create(to))),
        near_(from, {.transport = TransportOf(true), .psn = 0xffffff - random() % 20},
              service == Service::kPaged),
        far_(to,
             {.transport = TransportOf(false),
              .xrc_domain = service == Service::kXrc ? &domain_ : nullptr},
             service == Service::kPaged) {
    if (service == Service::kXrc) srq_ = Must(Srq::Create(far_.end.pd, domain_, far_.end.cq));
    if (service != Service::kDc) {
      Connect(near_.end, far_.end, {.mtu = 256U << random() % 3});
    } else {
      srq_ = Must(Srq::Create(far_.end.pd));
      target_ = Must(DcTarget::Create(far_.end.pd, far_.end.cq, *srq_, {kAccessKey}));
      handle_ = Must(DcHandle::Create(from, Must(target_->Address()), kAccessKey));
    }
    for (size_t slot = kRequests; slot < kRequests + kReceives; ++slot) {
      const Sge buffer = far_.region.Slice(slot * kSlot, kSlot);
      Must(srq_ ? srq_->Receive(buffer, slot) : far_.end.qp.Receive(buffer, slot));
    }
  }
  // The queues stop before their memory goes.
  ~Flow() { near_.end.qp.Fail().IgnoreError(), far_.end.qp.Fail().IgnoreError(); }

  void PostNext() {
    constexpr Kind kKinds[] = {Kind::kSend, Kind::kWrite, Kind::kRead, Kind::kFetchAdd};
    const size_t id = requests_.size();
    Request& request = requests_.emplace_back();
    request.kind = kKinds[random_() % (is_reliable() ? 4 : service_ == Service::kUc ? 2 : 1)];
    request.bytes.resize(request.kind == Kind::kFetchAdd
                             ? 8
                             : 1 + random_() % (service_ == Service::kUd ? 1024 : kSlot - 1));
    FillRandom(request.bytes, random_());
    std::ranges::copy(request.bytes,
                      (request.kind == Kind::kRead ? far_ : near_).memory.at(id * kSlot));

    Qp& qp = near_.end.qp;
    const Sge local = near_.region.Slice(id * kSlot, request.bytes.size());
    const PostOptions options = {
        .id = id,
        .immediate = request.kind == Kind::kSend ? std::optional<uint32_t>(id) : std::nullopt};
    const auto post = [&](auto&& to) {
      const RemoteAddress remote = far_.region.Remote(id * kSlot);
      return request.kind == Kind::kSend    ? to.Send(local, options)
             : request.kind == Kind::kWrite ? to.Write(local, remote, options)
             : request.kind == Kind::kRead
                 ? to.Read(local, remote, options)
                 : to.FetchAdd(local, far_.region.Remote(kWord), 1, options);
    };
    Must(service_ == Service::kUd    ? qp.SendTo(*near_.end.peer, local, options)
         : service_ == Service::kDc  ? post(qp.To(*handle_))
         : service_ == Service::kXrc ? post(qp.To(RemoteSrq{srq_->number()}))
                                     : post(qp));
  }

  // True once every request has completed.
  bool Poll() {
    for (Completion done; near_.end.cq.Poll(done); ++completed_) {
      Expect(done.id == completed_, "requests complete once, and in order");
      Expect(!done.ok() || succeeded_++ == completed_, "nothing succeeds after a failure");
    }
    for (Completion done; far_.end.cq.Poll(done);) {
      if (done.ok()) CheckReceive(done);
    }
    return completed_ == requests_.size();
  }

  void Check(bool may_fail, Tally& tally) const {
    Expect(may_fail || succeeded_ == kRequests, "damaged packets alone fail no request");
    uint64_t added = 0, posted_adds = 0;
    for (size_t id = 0; id < requests_.size(); ++id) {
      const Request& request = requests_[id];
      const bool is_certain = id < succeeded_ && is_reliable();
      if (request.kind == Kind::kSend) {
        Expect(!is_certain || request.arrivals == 1, "a reliable send that succeeded was received");
      } else if (request.kind == Kind::kFetchAdd) {
        ++posted_adds;
        Expect(!is_certain || fw::Load<uint64_t>(near_.memory.at(id * kSlot)) == added++,
               "each atomic runs once");
      } else {
        const uint8_t* slot = (request.kind == Kind::kRead ? near_ : far_).memory.at(id * kSlot);
        for (size_t at = 0; at < kSlot; ++at) {
          const uint8_t wanted = at < request.bytes.size() ? request.bytes[at] : 0;
          if (slot[at] != wanted)
            Expect(!is_certain && slot[at] == 0, "a byte is the old one, or the one sent");
        }
      }
    }
    const auto word = fw::Load<uint64_t>(far_.memory.at(kWord));
    Expect(word >= added && word <= posted_adds, "no atomic runs twice");
    tally["requests that succeeded"] += succeeded_;
    tally["requests that failed"] += completed_ - succeeded_;
  }

 private:
  struct Request {
    Kind kind{};
    std::vector<uint8_t> bytes;
    int arrivals = 0;
  };

  bool is_reliable() const { return service_ != Service::kUc && service_ != Service::kUd; }

  Transport TransportOf(bool is_near) const {
    switch (service_) {
      case Service::kUc: return Transport::kUc;
      case Service::kUd: return Transport::kUd;
      case Service::kXrc: return is_near ? Transport::kXrcInitiator : Transport::kXrcTarget;
      case Service::kDc: return is_near ? Transport::kDc : Transport::kRc;
      default: return Transport::kRc;
    }
  }

  void CheckReceive(const Completion& done) {
    Expect(done.immediate.value_or(kRequests) < requests_.size(), "only what was sent is received");
    Request& request = requests_[*done.immediate];
    const size_t skip = service_ == Service::kUd ? fw::kGrhBytes : 0;
    Expect(std::ranges::equal(Bytes(far_.memory.at(done.id * kSlot + skip), done.length - skip),
                              request.bytes),
           "a message arrives whole");
    ++request.arrivals;
    Expect(!is_reliable() || std::exchange(next_arrival_, *done.immediate + 1) <= *done.immediate,
           "reliable messages arrive once, and in order");
  }

  const Service service_;
  std::mt19937_64& random_;
  XrcDomain domain_;
  Side near_, far_;
  std::optional<Srq> srq_;
  std::optional<DcTarget> target_;
  std::optional<DcHandle> handle_;
  std::vector<Request> requests_;
  size_t completed_ = 0, succeeded_ = 0, next_arrival_ = 0;
};

class Run {
 public:
  Run(uint64_t seed, Tally& tally)
      : random_(seed),
        tally_(tally),
        fabric_({.seed = seed,
                 .link = random_() % 2 == 0 ? emu::LinkType::kInfiniBand : emu::LinkType::kRoce,
                 .fetch = static_cast<emu::WqeFetch>(random_() % 3),
                 .check = true}) {}

  void Go() {
    if (OneIn(10)) Inject("late", "=0.05:for=20ms");
    if (OneIn(20)) Inject("fail", absl::StrFormat("@%d", 1 + random_() % 150));
    if (OneIn(40)) Inject("hang", absl::StrFormat("@%d", 1 + random_() % 150));
    try {
      MoveTraffic();
    } catch (const Error&) {
      if (!IsDeviceHurt()) throw;
    }
    fabric_.CloseDevices();
    if (const auto broken = fabric_.Violations(); !broken.empty() && !IsDeviceHurt())
      throw std::logic_error(broken[0]);
    for (const auto& [name, fault] : faults_) tally_[name] += fault.times_fired();
  }

 private:
  bool OneIn(uint64_t count) { return random_() % count == 0; }
  void Inject(const std::string& name, const std::string& rest) {
    faults_[name] = fabric_.Inject(name + rest);
  }
  bool Fired(const std::string& name) const {
    return faults_.contains(name) && faults_.at(name).times_fired() != 0;
  }
  bool IsDeviceHurt() const { return Fired("fail") || Fired("hang") || Fired("fatal"); }

  void MoveTraffic() {
    const DeviceOptions options = {.paging_budget = 128 << 10,
                                   .track_remapping = false,
                                   .on_warning = [](std::string_view) {}};
    const Device* devices[] = {&fabric_.AddDevice(options), &fabric_.AddDevice(options)};
    std::deque<Flow> flows;
    using enum Service;
    for (const Service service : {kRc, kUc, kUd, kXrc, kDc, kPaged}) {
      const size_t from = random_() % 2;
      flows.emplace_back(service, *devices[from], *devices[1 - from], random_);
    }
    for (const char* name : {"drop", "duplicate", "reorder", "corrupt"}) Inject(name, "=0.015");
    Inject("delay", absl::StrFormat("=0.01:for=%dms", random_() % 400));
    const std::string when =
        absl::StrFormat(":node=%d:at=%dus", 1 + random_() % 2, random_() % 2000);
    if (OneIn(5)) Inject("flap", absl::StrFormat("%s:for=%dms", when, random_() % 6000));
    if (OneIn(20)) Inject("fatal", when);

    for (size_t i = 0; i < kRequests; ++i) {
      for (Flow& flow : flows) flow.PostNext();
      fabric_.RunFor(absl::Microseconds(random_() % 300));
    }
    const absl::Duration deadline = fabric_.elapsed() + absl::Minutes(10);
    bool is_done = false;
    for (int64_t step = 1; !is_done; ++step) {
      Expect(fabric_.elapsed() < deadline, "every request completes");
      fabric_.RunFor(absl::Microseconds(step * step));
      is_done = true;
      for (Flow& flow : flows) is_done &= flow.Poll();
      if (!devices[0]->Progress().ok() || !devices[1]->Progress().ok()) break;
    }
    Expect(is_done || IsDeviceHurt(), "a device fails only by a fault");
    for (const Flow& flow : flows) flow.Check(IsDeviceHurt() || Fired("flap"), tally_);
    tally_["page faults"] += devices[0]->QueryPaging().faults + devices[1]->QueryPaging().faults;
  }

  std::mt19937_64 random_;
  Tally& tally_;
  Fabric fabric_;
  std::map<std::string, Fabric::Fault> faults_;
};

}  // namespace
}  // namespace wick::testing

int main(int argc, char** argv) {
  uint64_t seeds = 10'000, first = 1;
  if (argc > 3 || (argc > 1 && !absl::SimpleAtoi(argv[1], &seeds)) ||
      (argc > 2 && !absl::SimpleAtoi(argv[2], &first))) {
    absl::FPrintF(stderr, "usage: mixed_traffic [SEEDS [FIRST]]\n");
    return 2;
  }
  wick::testing::Tally tally;
  uint64_t failures = 0;
  for (uint64_t seed = first; seed - first < seeds; ++seed) {
    try {
      wick::testing::Run(seed, tally).Go();
    } catch (const std::exception& error) {
      ++failures;
      absl::PrintF("seed %d broke: %s\n  repeat it with: %s 1 %d\n", seed, error.what(), argv[0],
                   seed);
    }
  }
  for (const auto& [name, count] : tally) absl::PrintF("%-24s %d\n", name, count);
  absl::PrintF("%d of %d seeds broke an invariant\n", failures, seeds);
  return failures == 0 ? 0 : 1;
}
