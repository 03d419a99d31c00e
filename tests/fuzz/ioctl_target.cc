// Requests to the shim's uverbs device, about objects that libibverbs has made.
#include <infiniband/mlx5dv.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include "fuzz/targets.h"
#include "shim/verbs.h"

namespace wick::fuzz {
namespace {

constexpr uint32_t kMostAttributes = 10, kAttributeBytes = 512;

// Most of the ABI's structures are words of 32 bits, with pointers among them.
ib_uverbs_attr MakeAttribute(Chooser& choose, uint16_t id, uint8_t* room) {
  ib_uverbs_attr attribute{};
  attribute.attr_id = id;
  attribute.flags = choose.Below(2);
  attribute.len = choose.PickValueInArray<uint16_t>(
      {0, 4, 8, 16, 24, 32, 48, 56, 64, 120, 144, 272, kAttributeBytes});
  attribute.data = attribute.len <= sizeof(attribute.data) && choose.Below(4) != 0
                       ? choose.Value()
                       : reinterpret_cast<uintptr_t>(room);
  std::memset(room, 0, kAttributeBytes + sizeof(uint64_t));
  for (uint32_t left = attribute.len > sizeof(attribute.data) ? choose.Below(10) : 0; left > 0;
       --left) {
    uint8_t* word = room + size_t{choose.Below(attribute.len / 4)} * 4;
    const uint64_t value = choose.Value();
    value > UINT32_MAX ? fw::Store(word, value)
                       : fw::Store(word, choose.Below(8) == 7 ? fw::Be32(value << 16)
                                                              : static_cast<uint32_t>(value));
  }
  return attribute;
}

uint16_t AnyId(Chooser& choose, uint32_t limit) {
  return choose.Below(2) << UVERBS_ID_NS_SHIFT | choose.Below(limit);
}

}  // namespace

void Ioctls(Bytes input) {
  static const verbs::Memory kMemory(1 << 20), kRoom(size_t{kMostAttributes} * verbs::kPage);
  const verbs::Adapter adapter;
  const auto mr = adapter.Register(kMemory);
  const auto cq = adapter.MakeCq();
  const auto qp = adapter.MakeQp(cq.get());
  Chooser choose(input);
  choose.known = {adapter.pd->handle,
                  mr->handle,
                  cq->handle,
                  qp->handle,
                  qp->qp_num,
                  mr->lkey,
                  reinterpret_cast<uintptr_t>(kMemory.at()),
                  reinterpret_cast<uintptr_t>(kMemory.at(kMemory.size() / 2)),
                  static_cast<uint64_t>(adapter.context->async_fd)};
  for (int step = 0; step < 8 && choose.remaining_bytes() != 0; ++step) {
    ib_uverbs_ioctl_hdr header{};
    header.driver_id = RDMA_DRIVER_MLX5;
    std::vector<ib_uverbs_attr> attributes;
    const auto add = [&](uint16_t id) {
      attributes.push_back(MakeAttribute(choose, id, kRoom.at(attributes.size() * verbs::kPage)));
    };
    if (choose.ConsumeBool()) {
      header.object_id = UVERBS_OBJECT_DEVICE;
      header.method_id = UVERBS_METHOD_INVOKE_WRITE;
      for (const uint16_t id : {uint16_t{UVERBS_ATTR_CORE_IN}, uint16_t{UVERBS_ATTR_CORE_OUT},
                                uint16_t{UVERBS_ATTR_UHW_IN}, uint16_t{UVERBS_ATTR_UHW_OUT}})
        add(id);
      attributes.push_back({UVERBS_ATTR_WRITE_CMD,
                            sizeof(uint64_t),
                            0,
                            {},
                            {choose.Below(2) << 31 | choose.Below(60)}});
    } else {
      header.object_id = AnyId(choose, 20);
      header.method_id = AnyId(choose, 10);
      for (uint32_t left = choose.Below(kMostAttributes); left > 0; --left) add(AnyId(choose, 16));
    }
    header.num_attrs = attributes.size();
    header.length = sizeof(header) + attributes.size() * sizeof(ib_uverbs_attr);
    std::vector<uint8_t> request(header.length);
    fw::Store(request.data(), header);
    std::copy_n(reinterpret_cast<const uint8_t*>(attributes.data()),
                request.size() - sizeof(header), request.data() + sizeof(header));
    ioctl(adapter.context->cmd_fd, RDMA_VERBS_IOCTL, request.data());
  }
}

}  // namespace wick::fuzz
