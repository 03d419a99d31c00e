// DevX: the methods by which a program sends firmware commands, and hears of their objects.
#include <fcntl.h>

#include <filesystem>

#include "devx_rules.h"
#include "wick/fw/decode.h"
#include "wick/internal/uverbs/devx_objects.h"
#include "wick/internal/uverbs/raw_packet.h"
#include "wick/internal/uverbs/request.h"
#include "wick/internal/uverbs/verbs_adapter.h"

namespace wick::shim {
namespace {

using Buffer = std::vector<uint8_t>;

Buffer CommandIn(const Request& request, uint16_t attribute) {
  Buffer input(request.SizeOf(attribute));
  Require(input.size() >= devx::kLeastCommandBytes, "the input is shorter than any command");
  request.Read(attribute, input);
  Require(request.context.uid != 0 || devx::IsOpenToAll(input),
          "the context was opened without DevX");
  devx::Confine(input, request.context.uid != 0 ? request.context.uid : fw::kSharedUid);
  return input;
}

void RequireAllowed(bool is_allowed, Bytes input, const char* call) {
  if (is_allowed) return;
  Refuse(EINVAL, "%s is not for %s", fw::CommandName(devx::OpcodeOf(input)), call);
}

// Gives the program the reply, also of a command that the firmware has refused.
template <class Send>
void WithReply(Request& request, uint16_t attribute, Send send) {
  Buffer output(request.SizeOf(attribute));
  Require(output.size() >= devx::kLeastCommandBytes, "the output is shorter than any reply");
  try {
    send(output);
  } catch (const Errno& error) {
    if (error.value == EREMOTEIO) request.OutPart(attribute, output);
    throw;
  }
  request.OutPart(attribute, output);
}

void Execute(Request& request, Bytes input, uint16_t reply) {
  WithReply(request, reply, [&](MutableBytes output) {
    CheckCommand(request.hca.channel.Execute(input, output), output);
  });
}

void SendGeneral(Request& request) {
  const Buffer input = CommandIn(request, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN);
  RequireAllowed(devx::IsGeneral(input), input, "mlx5dv_devx_general_cmd");
  try {
    Execute(request, input, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT);
  } catch (const Errno& error) {
    // Programs look for a feature by its page of capabilities. Linux reports a page that the
    // firmware lacks as EREMOTEIO, which they take for a fault and not for "unsupported".
    Require(error.value != EREMOTEIO || devx::OpcodeOf(input) != fw::QueryHcaCap::kOpcode,
            EOPNOTSUPP, "the adapter has no such page of capabilities");
    throw;
  }
}

void QueryEqn(Request& request) {
  Require(request.In<uint32_t>(MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC) < CompletionVectors(),
          "there is no such completion vector");
  request.Out(MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, request.hca.channel.completion_eqn());
}

void NewObject(Request& request) {
  const Buffer input = CommandIn(request, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN);
  RequireAllowed(devx::Creates(input), input, "mlx5dv_devx_obj_create");
  WithReply(request, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, [&](MutableBytes output) {
    request.SetValue(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE,
                     request.Add(std::make_shared<DevxObject>(request.hca, input, output)));
  });
}

// Linux leaves it to the firmware to find an object in use, and passes its refusal on.
template <class T>
void RemoveUnlessUsed(Request& request, uint16_t handle) {
  Require(request.ObjectIn<T>(handle).use_count() == 2, "another object still uses it");
  request.Remove<T>(request.Value(handle));
}

void FreeObject(Request& request) {
  RemoveUnlessUsed<DevxObject>(request, MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE);
}

// The handle may also be of a CQ, QP or SRQ that verbs made.
void ModifyObject(Request& request) {
  const Buffer input = CommandIn(request, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN);
  const auto object = request.ObjectIn<Object>(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE);
  const ObjectId subject = devx::ModifiedBy(input);
  RequireAllowed(subject && object->StandsFor(subject), input, "modifying that object");
  // A raw-packet QP also stands for an RQ, a TIR and a TIS, which have no part in its doorbell.
  const bool sends =
      subject.creator == fw::CreateQp::kOpcode || subject.creator == fw::CreateSq::kOpcode;
  SendBell* bell = sends ? object->send_bell() : nullptr;
  const uint16_t transition = devx::OpcodeOf(input) == fw::ModifySq::kOpcode
                                  ? AsQpTransition(devx::Peek<fw::ModifySq>(input).ctx().state())
                                  : devx::OpcodeOf(input);
  if (bell != nullptr) bell->BeforeTransition(transition);
  Execute(request, input, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT);
  if (bell != nullptr) bell->AfterTransition(transition);
  if (auto* own = dynamic_cast<DevxObject*>(object.get())) own->NoteReplacements(input);
}

Buffer QueryIn(const Request& request, uint16_t command, uint16_t handle) {
  Buffer input = CommandIn(request, command);
  const ObjectId subject = devx::QueriedBy(input);
  RequireAllowed(subject && request.ObjectIn<Object>(handle)->StandsFor(subject), input,
                 "querying that object");
  return input;
}

void QueryObject(Request& request) {
  Execute(request,
          QueryIn(request, MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_IN, MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE),
          MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_OUT);
}

// The reply is on the file by the time that the call returns, with the firmware's status in it.
void QueryObjectLater(Request& request) {
  const Buffer input = QueryIn(request, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_CMD_IN,
                               MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_HANDLE);
  const auto file =
      request.EventFileIn(MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_FD, {EventFile::Kind::kDevxReplies});
  const auto id = request.In<uint64_t>(MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_WR_ID);
  const auto size = request.In<uint64_t>(MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_OUT_LEN);
  Require(file && size >= devx::kLeastCommandBytes && size <= UINT16_MAX,
          "it needs a reply file, and room for a reply of 16 to 65535 bytes");
  Buffer output(size);
  const absl::Status status = request.hca.channel.Execute(input, output);
  if (output[0] == 0) Check(status);
  request.hca.kernel.SendEvent(file, id, output);
}

void NewUmem(Request& request) {
  constexpr uint32_t kWrites = IB_UVERBS_ACCESS_LOCAL_WRITE;
  Hca& hca = request.hca;
  const auto address = request.In<uint64_t>(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR);
  const auto size = request.In<uint64_t>(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN);
  const uint64_t access =
      request.Flags(MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, kWrites | IB_UVERBS_ACCESS_REMOTE_WRITE |
                                                           IB_UVERBS_ACCESS_REMOTE_READ |
                                                           IB_UVERBS_ACCESS_RELAXED_ORDERING);
  Require(request.context.uid != 0 && address + size > address,
          "it needs a DevX context, and a range that is not empty");
  Require((access & IB_UVERBS_ACCESS_REMOTE_WRITE) == 0 || (access & kWrites) != 0,
          "remote write needs local write");
  Require((request.InOr<uint64_t>(MLX5_IB_ATTR_DEVX_UMEM_REG_PGSZ_BITMAP, fw::kPageSize) &
           fw::kPageSize) != 0,
          "the page sizes must include 4 KiB");

  const auto umem = std::make_shared<Umem>(hca);
  if (request.Has(MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD)) {
    const auto fd = static_cast<int>(request.Value(MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD));
    umem->memory = PinDmaBuf(hca, {fd, address, size}, (access & kWrites) != 0);
  } else {
    // Linux maps it both ways whatever the rights, which bind keys but not rings.
    auto pinned = hca.channel.Pin(PointerAt<uint8_t>(address), size);
    if (!pinned.ok() && (access & kWrites) == 0) {
      pinned = hca.channel.Pin(PointerAt<uint8_t>(address), size, /*writable=*/false);
    }
    Require(!absl::IsInvalidArgument(pinned.status()), EFAULT, "%s", pinned.status().message());
    umem->memory = Check(std::move(pinned));
  }
  std::vector<uint64_t> pages = Hca::PagesOf(umem->memory.get());
  for (uint64_t& page : pages) {
    page |= fw::Be64(fw::kMttReadable | (access & kWrites ? fw::kMttWritable : 0));
  }
  const auto command = fw::CreateUmem()
                           .set_uid(request.context.uid)
                           .set_umem(fw::UmemContext()
                                         .set_page_offset(address % fw::kPageSize)
                                         .set_num_of_mtt(pages.size()));
  umem->number = hca.Create(command, umem->object, internal::ListBytes(pages)).umem_id();
  request.SetValue(MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, request.Add(umem));
  request.Out(MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, umem->number);
}

void FreeUmem(Request& request) {
  RemoveUnlessUsed<Umem>(request, MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE);
}

void NewDevxFile(Request& request, uint16_t handle, EventFile::Kind kind) {
  UniqueFd theirs;
  const auto file = std::make_shared<EventFile>(kind, theirs);
  request.SetValue(handle, theirs.get());
  request.hca.kernel.Install(file, std::move(theirs));
}

void NewReplyFile(Request& request) {
  NewDevxFile(request, MLX5_IB_ATTR_DEVX_ASYNC_CMD_FD_ALLOC_HANDLE, EventFile::Kind::kDevxReplies);
}

void NewEventChannel(Request& request) {
  const bool omits_data = request.Flags(MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS,
                                        MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA) != 0;
  NewDevxFile(request, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE,
              omits_data ? EventFile::Kind::kDevxCookies : EventFile::Kind::kDevxEvents);
}

std::shared_ptr<PrivateFd> CopyEventFd(int fd) {
  std::error_code error;
  const auto target =
      std::filesystem::read_symlink("/proc/thread-self/fd/" + std::to_string(fd), error);
  Require(!error, EBADF, "descriptor %d is not open", fd);
  Require(target == "anon_inode:[eventfd]", "descriptor %d is not an eventfd", fd);
  return std::make_shared<PrivateFd>(UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
}

bool MaySubscribe(const Hca& hca, uint16_t type, bool to_object) {
  if (hca.caps().event_cap() && type != 0) {
    const auto offered =
        Check(internal::QueryCaps<fw::EventCaps>(hca.channel, fw::CapabilityType::kEvents));
    const auto types =
        to_object ? offered.user_affiliated_events() : offered.user_unaffiliated_events();
    return type < 256 &&
           (fw::Be64(fw::Load<uint64_t>(&types[size_t{type} / 64 * 8])) >> type % 64 & 1) != 0;
  }
  // As Linux has them for firmware that lists none of its own.
  constexpr uint16_t kOfObjects[] = {0x00, 0x01, 0x02, 0x03, 0x04, 0x05, 0x07, 0x10,
                                     0x11, 0x12, 0x13, 0x14, 0x18, 0x1c, 0x1d};
  return to_object ? std::ranges::count(kOfObjects, type) != 0
                   : type == static_cast<uint16_t>(fw::EventType::kPortChange);
}

void Subscribe(Request& request) {
  using enum EventFile::Kind;
  constexpr size_t kMostTypes = 16;
  const auto channel =
      request.EventFileIn(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE, {kDevxEvents, kDevxCookies});
  const size_t size = request.SizeOf(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST);
  Require(request.context.uid != 0 && channel && size != 0 && size % sizeof(uint16_t) == 0 &&
              size <= kMostTypes * sizeof(uint16_t),
          "it needs a DevX context, an event channel and 1 to 16 event types");
  const auto all = request.InPart<std::array<uint16_t, kMostTypes>>(
      MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST);
  const auto types = std::span(all).first(size / sizeof(uint16_t));
  const auto object =
      request.Has(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE)
          ? request.ObjectIn<DevxObject>(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE)
          : nullptr;
  for (const uint16_t type : types) {
    Require(MaySubscribe(request.hca, type, object != nullptr),
            "events of type %#x are not offered here", type);
  }

  std::shared_ptr<PrivateFd> counter;
  if (request.Has(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM)) {
    Require(!request.Has(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE), "an eventfd carries no cookie");
    counter = CopyEventFd(request.In<int32_t>(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM));
  }
  const auto cookie = request.InOr<uint64_t>(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE, 0);
  std::vector<Subscription>& list =
      object ? object->subscriptions : VerbsOf(request.hca).port_subscriptions;
  std::erase_if(list, [](const Subscription& each) { return each.channel.expired(); });
  for (const uint16_t type : types) {
    list.push_back({static_cast<fw::EventType>(type), channel, cookie, counter});
  }
}

constexpr Method kDevxMethods[] = {
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, {.driver = 2}, SendGeneral},
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN, {.driver = 2}, QueryEqn},
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT, {.driver = 5}, Subscribe},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE, {.driver = 3}, NewObject},
    {MLX5_IB_OBJECT_DEVX_OBJ,
     MLX5_IB_METHOD_DEVX_OBJ_DESTROY,
     {.driver = 1},
     FreeObject,
     Needs::kContext},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY, {.driver = 3}, ModifyObject},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY, {.driver = 3}, QueryObject},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY, {.driver = 5}, QueryObjectLater},
    {MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, {.driver = 7}, NewUmem},
    {MLX5_IB_OBJECT_DEVX_UMEM,
     MLX5_IB_METHOD_DEVX_UMEM_DEREG,
     {.driver = 1},
     FreeUmem,
     Needs::kContext},
    {MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD,
     MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC,
     {.driver = 1},
     NewReplyFile},
    {MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD,
     MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC,
     {.driver = 2},
     NewEventChannel},
};

}  // namespace

Verbs DevxVerbs() { return {kDevxMethods, {}}; }

}  // namespace wick::shim
