// Verbs for completion queues and their channels.
#include "wick/internal/uverbs/hooks.h"

namespace wick::shim {
namespace {

void NewChannel(Request& request, const ib_uverbs_create_comp_channel&,
                ib_uverbs_create_comp_channel_resp& out) {
  UniqueFd theirs;
  const auto file = std::make_shared<EventFile>(EventFile::Kind::kCompletions, theirs);
  out.fd = request.hca.kernel.Install(file, std::move(theirs));
}

// Pins a ring for at least `depth` completions, and gives the context its shape.
std::unique_ptr<DmaMemory> PinRing(const Hca& hca, uint64_t address, uint32_t depth,
                                   uint32_t entry_bytes, fw::CqContext& context) {
  Require(depth <= hca.info().max_cq_depth && (entry_bytes == 64 || entry_bytes == 128),
          "a CQ has at most %d entries, of 64 or 128 bytes", hca.info().max_cq_depth);
  const uint32_t entries = std::bit_ceil(depth + 1);
  auto ring = hca.Pin(address, size_t{entries} * entry_bytes, sizeof(fw::Cqe));
  context.set_log_cq_size(internal::Log2(entries)).set_cqe_sz(entry_bytes / 128);
  return ring;
}

fw::MiniCqeFormat MiniFormatOf(const fw::GeneralCaps& caps, uint8_t wanted) {
  switch (wanted) {
    case MLX5_IB_CQE_RES_FORMAT_HASH: return fw::MiniCqeFormat::kHash;
    case MLX5_IB_CQE_RES_FORMAT_CSUM: return fw::MiniCqeFormat::kChecksum;
    case MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX:
      Require(caps.mini_cqe_resp_stride_index(), EOPNOTSUPP,
              "compression with a stride index is not offered");
      return fw::MiniCqeFormat::kChecksumAndStride;
    default: Refuse(EINVAL, "%d is no format of compressed CQEs", wanted);
  }
}

void ChooseFormat(const Hca& hca, const mlx5_ib_create_cq& wanted, fw::CqContext& context) {
  const fw::GeneralCaps& caps = hca.caps();
  if (wanted.flags & MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD) {
    Require(wanted.cqe_size == 128 && caps.cqe_128_always(), EOPNOTSUPP,
            "padding is offered only for CQEs of 128 bytes");
    context.set_cqe_sz(fw::kCqeSize128Padded);
  }
  if (wanted.cqe_comp_en != 1) return;
  Require(wanted.cqe_size == 128 ? caps.cqe_compression_128() : caps.cqe_compression(), EOPNOTSUPP,
          "compression is not offered for CQEs of that size");
  context.set_cqe_comp_en(true).set_mini_cqe_res_format(
      MiniFormatOf(caps, wanted.cqe_comp_res_format));
}

void NewCq(Request& request) {
  Hca& hca = request.hca;
  const auto element = request.In<uint64_t>(UVERBS_ATTR_CREATE_CQ_USER_HANDLE);
  const uint64_t flags =
      request.Flags(UVERBS_ATTR_CREATE_CQ_FLAGS,
                    IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN);
  Require((flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION) == 0 || !hca.info().real_time_stamps,
          EOPNOTSUPP, "the adapter stamps only in real time, and not in ticks");
  Require(request.In<uint32_t>(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR) < CompletionVectors(),
          "there is no such completion vector");
  const auto wanted = request.DriverIn<mlx5_ib_create_cq>(offsetof(mlx5_ib_create_cq, reserved0));
  Require((wanted.flags & ~MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD) ==
                  MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX &&
              wanted.reserved0 == 0 && wanted.reserved1 == 0,
          "it must name its UAR, and set no unknown flag or reserved field");

  const auto cq = std::make_shared<Cq>(hca);
  cq->completions = {
      hca.kernel,
      request.EventFileIn(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, {EventFile::Kind::kCompletions}),
      element};
  cq->errors = request.AsyncNotifier(UVERBS_ATTR_CREATE_CQ_EVENT_FD, element);
  cq->uar = request.context.FindUar(wanted.uar_page_index);
  cq->entry_bytes = wanted.cqe_size;
  cq->observer = hca.channel.observer();
  fw::CqContext context;
  cq->memory = {PinRing(hca, wanted.buf_addr, request.In<uint32_t>(UVERBS_ATTR_CREATE_CQ_CQE),
                        wanted.cqe_size, context),
                hca.PinRecord(wanted.db_addr)};
  ChooseFormat(hca, wanted, context);
  context.set_oi((flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) != 0);
  const internal::Ownership owner = {request.context.uid, cq->uar->page.index()};
  cq->number = Keep(CreateCqAt(hca.hardware, owner, cq->memory.place(), context), cq->object);
  hca.cqs[cq->number] = cq.get();
  cq->bell.emplace(cq->uar->page, cq->number, cq->memory.record_words() + 1);

  request.SetValue(UVERBS_ATTR_CREATE_CQ_HANDLE, request.Add(cq));
  request.Out(UVERBS_ATTR_CREATE_CQ_RESP_CQE, (1U << context.log_cq_size()) - 1);
  request.DriverOut(mlx5_ib_create_cq_resp{cq->number, 0});
  HookCq(request, element, *cq);
}

void FreeCq(Request& request) {
  Require(request.SizeOf(UVERBS_ATTR_DESTROY_CQ_RESP) >= sizeof(ib_uverbs_destroy_cq_resp),
          "there is no room for the reply");
  const auto cq = request.Remove<Cq>(request.Value(UVERBS_ATTR_DESTROY_CQ_HANDLE));
  request.Out(UVERBS_ATTR_DESTROY_CQ_RESP,
              ib_uverbs_destroy_cq_resp{cq->completions.Close(), cq->errors.Close()});
}

void ResizeCq(Request& request, const ib_uverbs_resize_cq& in, ib_uverbs_resize_cq_resp& out) {
  const std::shared_ptr<Cq> cq = request.Find<Cq>(in.cq_handle);
  const auto wanted = request.DriverIn<mlx5_ib_resize_cq>(sizeof(mlx5_ib_resize_cq));
  Require(in.cqe != 0 && wanted.reserved0 == 0 && wanted.reserved1 == 0,
          "the size is zero, or a reserved field is set");
  fw::CqContext context;
  auto ring = PinRing(request.hca, wanted.buf_addr, in.cqe, wanted.cqe_size, context);
  const auto place = internal::QueuePlace::Of(ring.get(), 0);
  context.set_page_offset(place.page_offset);
  // The size, the page size and the offset.
  constexpr uint32_t kSelectRing = 7;
  const absl::Status resized = internal::Run(request.hca.channel,
                                             fw::ModifyCq()
                                                 .set_uid(request.context.uid)
                                                 .set_op_mod(fw::kResizeCq)
                                                 .set_cqn(cq->number)
                                                 .set_field_select(kSelectRing)
                                                 .set_cqc(context),
                                             internal::ListBytes(place.pages));
  Require(resized.ok(), "%s", resized.message());
  cq->memory.ring = std::move(ring);
  out.cqe = (1U << context.log_cq_size()) - 1;
}

void ModerateCq(Request& request, const ib_uverbs_ex_modify_cq& in, NoReply&) {
  Require(in.attr_mask != 0 && in.reserved == 0, "it changes nothing, or sets a reserved field");
  Require(in.attr_mask == IBV_CQ_ATTR_MODERATE, EOPNOTSUPP, "only the moderation can change");
  Require(in.attr.cq_period <= kLongestCqPeriod, "the longest period is %d microseconds",
          kLongestCqPeriod);
  request.hca.Call(
      fw::ModifyCq()
          .set_uid(request.context.uid)
          .set_cqn(request.Find<Cq>(in.cq_handle)->number)
          .set_field_select(fw::kSelectCqPeriod | fw::kSelectCqCount)
          .set_cqc(
              fw::CqContext().set_cq_period(in.attr.cq_period).set_cq_max_count(in.attr.cq_count)));
}

constexpr Method kCqMethods[] = {
    {UVERBS_OBJECT_CQ,
     UVERBS_METHOD_CQ_CREATE,
     {.core = UVERBS_ATTR_CREATE_CQ_EVENT_FD + 1, .driver = 2},
     NewCq},
    {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, {.core = 2}, FreeCq, Needs::kContext},
};

constexpr Command kCqCommands[] = {
    Handle<NewChannel>(IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL),
    Handle<ResizeCq>(IB_USER_VERBS_CMD_RESIZE_CQ),
    Handle<ModerateCq>(IB_USER_VERBS_EX_CMD_MODIFY_CQ | IB_USER_VERBS_CMD_FLAG_EXTENDED),
};

}  // namespace

Cq::~Cq() {
  if (object) hca.cqs.erase(number);
}

void Cq::OnEvent(const fw::Eqe& event) {
  event.type() == fw::EventType::kCompletion ? completions.Send() : errors.Send(IBV_EVENT_CQ_ERR);
}

Verbs CqVerbs() { return {kCqMethods, kCqCommands}; }

}  // namespace wick::shim
