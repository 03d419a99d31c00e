// Protection domains, regions, CQs and QPs.
#include <thread>

#include "objects.h"

namespace wick::c {
namespace {

static_assert(WICK_ALL_ACCESS == static_cast<int>(Access::kAll));
static_assert(WICK_OP_WRITE_RECEIVED == static_cast<int>(Completion::Kind::kWriteReceived));
static_assert(sizeof(wick_qp_address) == sizeof(QpAddress::Wire));

struct PdObject : ObjectOf<PdObject> {
  static constexpr const char* kKind = "PD";

  explicit PdObject(const Device& owner) : device(owner.Share()), pd(Must(Pd::Create(owner))) {}
  Facts Describe() override { return {{"number", pd.number()}}; }

  Device device;
  Pd pd;
};

struct MrObject : ObjectOf<MrObject> {
  static constexpr const char* kKind = "region";

  MrObject(const Pd& pd, void* memory, size_t size, uint32_t access)
      : own_memory(memory == nullptr ? size : 0),
        bytes(memory == nullptr ? own_memory : GivenBytes(memory, size)),
        mr(Must((access & WICK_ON_DEMAND) != 0
                    ? Mr::RegisterOnDemand(pd, bytes.data(), size, Rights(access))
                    : Mr::Register(pd, bytes.data(), size, Rights(access)))) {}
  static Access Rights(uint32_t access) { return static_cast<Access>(access & WICK_ALL_ACCESS); }
  Facts Describe() override {
    return {{"address", mr.Remote().address},
            {"size", mr.size()},
            {"lkey", mr.lkey()},
            {"rkey", mr.rkey()}};
  }

  std::vector<uint8_t> own_memory;
  MutableBytes bytes;
  Mr mr;
};

struct CqObject : ObjectOf<CqObject> {
  static constexpr const char* kKind = "CQ";

  CqObject(const Device& device, const CqOptions& options)
      : cq(Must(Cq::Create(device, options))) {}
  Facts Describe() override { return {{"number", cq.number()}}; }

  Cq cq;
};

struct QpObject : ObjectOf<QpObject> {
  static constexpr const char* kKind = "QP";

  QpObject(const Device& owner, Qp made, bool datagrams)
      : device(owner.Share()), qp(std::move(made)), is_datagram(datagrams) {}
  Facts Describe() override { return {{"number", qp.number()}, {"send_room", qp.send_room()}}; }

  template <class P>
  PostResult PostPayload(const wick_request& request, const P& payload,
                         const PostOptions& options) {
    if (request.operation == WICK_OP_WRITE)
      return qp.Write(payload, {request.remote_address, request.rkey}, options);
    if (!is_datagram) return qp.Send(payload, options);
    return peer ? qp.SendTo(*peer, payload, options) : PostResult::kNotConnected;
  }

  // Not inlined, since GCC 12 would then take an absent immediate value for an uninitialised one.
  [[gnu::noinline]] PostResult Post(const wick_request& request, const PostOptions& options,
                                    const Sge& buffer, Bytes bytes) {
    const auto has = [&](wick_flag flag) { return (request.flags & flag) != 0; };
    const bool carries_payload = request.operation <= WICK_OP_WRITE;
    Require(carries_payload || !(has(WICK_IMMEDIATE) || has(WICK_INLINE_DATA)),
            "only a send or a write can have an immediate value or inline data");
    if (carries_payload && has(WICK_INLINE_DATA))
      return PostPayload(request, Inline(bytes.data(), bytes.size()), options);
    if (carries_payload) return PostPayload(request, buffer, options);
    const RemoteAddress remote = {request.remote_address, request.rkey};
    switch (request.operation) {
      case WICK_OP_READ: return qp.Read(buffer, remote, options);
      case WICK_OP_COMPARE_SWAP:
        return qp.CompareSwap(buffer, remote, request.compare, request.operand, options);
      case WICK_OP_FETCH_ADD: return qp.FetchAdd(buffer, remote, request.operand, options);
      case WICK_OP_RECEIVE: return qp.Receive(buffer, request.id);
      default: Fail(WICK_BAD_ARGUMENT, "%d is no operation that can be posted", request.operation);
    }
  }

  Device device;
  Qp qp;
  const bool is_datagram;
  std::optional<AddressHandle> peer;
};

PostOptions OptionsOf(const wick_request& request) {
  const auto has = [&](wick_flag flag) { return (request.flags & flag) != 0; };
  return {.id = request.id,
          .immediate = has(WICK_IMMEDIATE) ? std::optional(request.immediate) : std::nullopt,
          .signaled = !has(WICK_UNSIGNALED),
          .fenced = has(WICK_FENCED),
          .solicited = has(WICK_SOLICITED)};
}

wick_completion CompletionForC(const Completion& done) {
  if (!done.ok()) SetLastError(std::string(done.status().message()));
  return {done.id,
          done.timestamp,
          static_cast<uint32_t>(done.kind),
          done.immediate ? uint32_t{WICK_IMMEDIATE} : 0U,
          done.length,
          done.immediate.value_or(0),
          done.qpn,
          done.source_qpn,
          static_cast<uint8_t>(done.syndrome),
          static_cast<uint8_t>(done.vendor_syndrome)};
}

}  // namespace
}  // namespace wick::c

using namespace wick;
using namespace wick::c;

wick_status wick_pd_create(wick_device* device, wick_pd** pd) {
  return Guard([&] {
    const Use<DeviceObject> own(device);
    own.Make<PdObject>(Given(pd, "pd"), own->device);
  });
}

wick_status wick_mr_register(wick_pd* pd, void* memory, size_t size, uint32_t access,
                             wick_mr** mr) {
  return Guard([&] {
    const Use<PdObject> own(pd);
    Require((access & ~(WICK_ALL_ACCESS | WICK_ON_DEMAND)) == 0, "the access %#x has unknown bits",
            access);
    own.Make<MrObject>(Given(mr, "mr"), own->pd, memory, size, access);
  });
}

wick_status wick_mr_read(wick_mr* mr, size_t offset, void* bytes, size_t size) {
  return Guard([&] {
    const Use<MrObject> own(mr);
    std::ranges::copy(GivenRange("region", own->bytes, offset, size),
                      GivenBytes(bytes, size).begin());
  });
}

wick_status wick_mr_write(wick_mr* mr, size_t offset, const void* bytes, size_t size) {
  return Guard([&] {
    const Use<MrObject> own(mr);
    std::ranges::copy(GivenBytes(bytes, size),
                      GivenRange("region", own->bytes, offset, size).begin());
  });
}

wick_status wick_cq_create(wick_device* device, const char* options, wick_cq** cq) {
  return Guard([&] {
    const Use<DeviceObject> own(device);
    Options given(options);
    CqOptions taken;
    given.Take("depth", taken.depth);
    given.Take("compressed", taken.compressed);
    given.Finish();
    own.Make<CqObject>(Given(cq, "cq"), own->device, taken);
  });
}

wick_status wick_cq_poll(wick_cq* cq, wick_completion* completion) {
  return GuardUnlessEmpty([&] {
    const Use<CqObject> own(cq);
    wick_completion& out = Given(completion, "completion");
    const std::optional<Completion> done = own->cq.Poll();
    if (done) out = CompletionForC(*done);
    return done.has_value();
  });
}

wick_status wick_cq_wait(wick_cq* cq, uint64_t nanoseconds, wick_completion* completion) {
  // Between slices, other threads get their turn on the device.
  constexpr absl::Duration kSlice = absl::Milliseconds(10);
  return Guard([&] {
    for (absl::Duration left = GivenTime(nanoseconds);; left -= kSlice) {
      std::this_thread::yield();
      const Use<CqObject> own(cq);
      wick_completion& out = Given(completion, "completion");
      const absl::StatusOr<Completion> done = own->cq.Wait(std::min(left, kSlice));
      if (!absl::IsDeadlineExceeded(done.status())) {
        out = CompletionForC(Must(done));
        return;
      }
      if (left <= kSlice)
        Fail(WICK_TIMED_OUT, "no completion came within %s",
             absl::FormatDuration(GivenTime(nanoseconds)));
    }
  });
}

wick_status wick_qp_create(wick_pd* pd, wick_cq* send_cq, wick_cq* receive_cq, const char* options,
                           wick_qp** qp) {
  return Guard([&] {
    const Use<PdObject> own(pd);
    wick_qp*& out = Given(qp, "qp");
    const auto sends = own.Beside<CqObject>(send_cq), receives = own.Beside<CqObject>(receive_cq);
    Options given(options);
    QpOptions taken;
    given.Take("transport", taken.transport, {"rc", "uc", "ud"});
    given.Take("send_depth", taken.send_depth);
    given.Take("receive_depth", taken.receive_depth);
    given.Take("max_inline", taken.max_inline);
    given.Take("qkey", taken.qkey);
    given.Take("psn", taken.psn);
    given.Finish();
    own.Make<QpObject>(out, own->device, Must(Qp::Create(own->pd, sends->cq, receives->cq, taken)),
                       taken.transport == Transport::kUd);
  });
}

wick_status wick_qp_get_address(wick_qp* qp, wick_qp_address* address) {
  return Guard([&] {
    const Use<QpObject> own(qp);
    Must(own->device.WaitForPort());
    fw::Store(&Given(address, "address"), Must(own->qp.Address()).ToBytes());
  });
}

wick_status wick_qp_connect(wick_qp* qp, const wick_qp_address* peer, const char* options) {
  return Guard([&] {
    const Use<QpObject> own(qp);
    const QpAddress address = Must(QpAddress::FromBytes(Given(peer, "peer").bytes));
    Options given(options);
    ConnectOptions taken;
    given.Take("service_level", taken.path.service_level);
    given.Take("traffic_class", taken.path.traffic_class);
    given.Take("hop_limit", taken.path.hop_limit);
    if (own->is_datagram) {
      given.Finish();
      own->peer = Must(AddressHandle::Create(own->device, address, taken.path));
      return;
    }
    given.Take("mtu", taken.mtu);
    given.Take("timeout", taken.timeout);
    given.Take("retry_count", taken.retry_count);
    given.Take("rnr_retry", taken.rnr_retry);
    given.Take("min_rnr_timer", taken.min_rnr_timer);
    given.Finish();
    Must(own->qp.Connect(address, taken));
  });
}

wick_status wick_qp_post(wick_qp* qp, const wick_request* request) {
  return Guard([&] {
    const Use<QpObject> own(qp);
    const wick_request& given = Given(request, "request");
    Require(given.flags < WICK_INLINE_DATA * 2 && given.reserved == 0,
            "the request has unknown flags, or 'reserved' is not zero");
    PostResult result{};
    if (given.mr == nullptr && given.length == 0) {
      result = own->Post(given, OptionsOf(given), {}, {});
    } else {
      const auto region = own.Beside<MrObject>(given.mr);
      // The adapter checks the bounds of all but inline data, which the driver copies.
      const bool is_inline = (given.flags & WICK_INLINE_DATA) != 0;
      result = own->Post(
          given, OptionsOf(given), region->mr.Slice(given.offset, given.length),
          is_inline ? GivenRange("region", region->bytes, given.offset, given.length) : Bytes());
    }
    if (result == PostResult::kQueueFull) Fail(WICK_FULL, "%s", ToStatus(result).message());
    Must(result);
  });
}

wick_status wick_qp_fail(wick_qp* qp) {
  return Guard([&] { Must(Use<QpObject>(qp)->qp.Fail()); });
}

wick_status wick_qp_reset(wick_qp* qp) {
  return Guard([&] { Must(Use<QpObject>(qp)->qp.Reset()); });
}
