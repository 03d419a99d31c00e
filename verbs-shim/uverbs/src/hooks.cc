#include "wick/internal/uverbs/hooks.h"

#include "wick/internal/uverbs/clock_pages.h"
#include "wick/internal/uverbs/verbs_adapter.h"

namespace wick::shim {
namespace {

// libmlx5's own functions, which are the same in all its contexts.
ibv_context_ops provider;
decltype(verbs_context::query_rt_values) provider_query_rt_values = nullptr;
decltype(verbs_context::post_srq_ops) provider_post_srq_ops = nullptr;

// Null in a child that has not opened a device of its own.
std::atomic<Kernel*> owner = nullptr;

template <class T>
WICK_INLINE bool IsOwn(const T* object) {
  return object != nullptr && &object->hca.kernel == owner.load(std::memory_order_relaxed);
}

WICK_INLINE bool LetAdapterWork(const Cq* cq) {
  return IsOwn(cq) && cq->observer != nullptr && cq->observer->OnEmptyPoll();
}

template <class Post>
WICK_INLINE int PostAndRelay(const Qp* qp, Post post) {
  if (!IsOwn(qp) || !qp->pair->bell) return post();
  SendBell& bell = *qp->pair->bell;
  bell.BeforePost();
  const int result = post();
  bell.NoteHook();
  bell.Relay();
  return result;
}

int PollCq(ibv_cq* cq, int count, ibv_wc* completions) {
  if (const int found = provider.poll_cq(cq, count, completions)) return found;
  return LetAdapterWork(HookEntry<Cq>::Find(cq)) ? provider.poll_cq(cq, count, completions) : 0;
}

int StartPoll(ibv_cq_ex* cq, ibv_poll_cq_attr* attributes) {
  const Cq* ours = HookEntry<Cq>::Find(cq);
  if (ours == nullptr) return EINVAL;  // Its device has been closed.
  if (const int result = ours->start_poll(cq, attributes); result != ENOENT) return result;
  return LetAdapterWork(ours) ? ours->start_poll(cq, attributes) : ENOENT;
}

int ArmCq(ibv_cq* cq, int solicited_only) {
  const int result = provider.req_notify_cq(cq, solicited_only);
  if (Cq* ours = HookEntry<Cq>::Find(cq); IsOwn(ours)) {
    ours->bell->NoteHook();
    ours->bell->Relay();
  }
  return result;
}

int PostSend(ibv_qp* qp, ibv_send_wr* requests, ibv_send_wr** refused) {
  return PostAndRelay(HookEntry<Qp>::Find(qp),
                      [&] { return provider.post_send(qp, requests, refused); });
}

int PostListOperations(ibv_srq* srq, ibv_ops_wr* requests, ibv_ops_wr** refused) {
  const auto post = [&] { return provider_post_srq_ops(srq, requests, refused); };
  const Srq* ours = HookEntry<Srq>::Find(srq);
  return PostAndRelay(ours != nullptr ? ours->list_qp : nullptr, post);
}

int CompleteRequests(ibv_qp_ex* qp) {
  const Qp* ours = HookEntry<Qp>::Find(qp);
  return ours != nullptr ? PostAndRelay(ours, [&] { return ours->wr_complete(qp); }) : EINVAL;
}

// libmlx5 sets wr_complete anew at some transitions.
void StartRequests(ibv_qp_ex* qp) {
  Qp* ours = HookEntry<Qp>::Find(qp);
  if (ours == nullptr) return;
  ours->wr_start(qp);
  if (qp->wr_complete != CompleteRequests) {
    ours->wr_complete = std::exchange(qp->wr_complete, CompleteRequests);
  }
}

int QueryClock(ibv_context* context, ibv_values_ex* values) {
  if (Kernel* kernel = owner) {
    const std::lock_guard guard(kernel->mutex);
    for (uint32_t i = 0; i < kMaxAdapters; ++i) {
      if (const Hca* hca = kernel->FindHca(i)) VerbsOf(*hca).clock.Update();
    }
  }
  return provider_query_rt_values(context, values);
}

// Null unless the handle leads to an object of the context that made the request.
template <class LibraryObject>
LibraryObject* Recognize(const Request& request, uint64_t user_handle) {
  const UserMemory& user = request.hca.kernel.user;
  LibraryObject object{};
  ibv_context context{};
  // A CQ, a QP and an SRQ all start with their context.
  const bool is_known = user.TryRead(user_handle, fw::AsMutableBytes(object)) &&
                        user.TryRead(fw::Load<uint64_t>(&object), fw::AsMutableBytes(context)) &&
                        context.cmd_fd == request.fd &&
                        context.abi_compat == __VERBS_ABI_IS_EXTENDED;
  return is_known ? PointerAt<LibraryObject>(user_handle) : nullptr;
}

void HookContext(const Request& request, ibv_context& context) {
  owner = &request.hca.kernel;
  ibv_context_ops& ops = context.ops;
  if (provider.poll_cq == nullptr) provider = ops;
  if (ops.poll_cq == provider.poll_cq) ops.poll_cq = PollCq;
  if (ops.req_notify_cq == provider.req_notify_cq) ops.req_notify_cq = ArmCq;
  if (ops.post_send == provider.post_send) ops.post_send = PostSend;
  verbs_context* extended = verbs_get_ctx_op((&context), query_rt_values);
  if (extended != nullptr && extended->query_rt_values != QueryClock) {
    provider_query_rt_values = std::exchange(extended->query_rt_values, QueryClock);
  }
}

}  // namespace

void HookCq(const Request& request, uint64_t user_handle, Cq& cq) {
  ibv_cq_ex* library = Recognize<ibv_cq_ex>(request, user_handle);
  if (library == nullptr) return;
  cq.hook.emplace(user_handle, cq);
  HookContext(request, *library->context);
  if (library->start_poll != nullptr) cq.start_poll = std::exchange(library->start_poll, StartPoll);
}

void HookQp(const Request& request, uint64_t user_handle, Qp& qp) {
  ibv_qp_ex* library = Recognize<ibv_qp_ex>(request, user_handle);
  if (library == nullptr) return;
  qp.hook.emplace(user_handle, qp);
  if (library->wr_start != nullptr) qp.wr_start = std::exchange(library->wr_start, StartRequests);
}

void HookTagList(const Request& request, uint64_t user_handle, Srq& srq) {
  ibv_srq* library = Recognize<ibv_srq>(request, user_handle);
  verbs_context* extended =
      library != nullptr ? verbs_get_ctx_op(library->context, post_srq_ops) : nullptr;
  if (extended == nullptr) return;
  srq.hook.emplace(user_handle, srq);
  if (extended->post_srq_ops != PostListOperations) {
    provider_post_srq_ops = std::exchange(extended->post_srq_ops, PostListOperations);
  }
}

void DisarmInheritedHooks() { owner = nullptr; }

}  // namespace wick::shim
