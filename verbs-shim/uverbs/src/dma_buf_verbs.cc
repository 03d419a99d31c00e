// Regions and umems on a dma-buf, or on a memfd that stands in for one.
#include "dma_buf_verbs.h"

#include <fcntl.h>

#include "wick/internal/channel/dma_buf.h"
#include "wick/internal/uverbs/devx_objects.h"

namespace wick::shim {
namespace {

// Newer than the headers of Debian 12.
constexpr uint16_t kDmaBufDriverFlags = 1 << UVERBS_ID_NS_SHIFT;
constexpr uint64_t kDataDirect = 1;

// Checks a range in Linux's order, since UCX and libfabric learn of the feature by the EBADF.
void CheckDmaBuf(const Hca& hca, const DmaBuf& range) {
  Require(range.offset + range.size >= range.offset, "the range wraps around");
  Require(fcntl(range.fd, F_GETFD) >= 0 && !PrivateFd::FirstHidden(range.fd, range.fd), EBADF,
          "descriptor %d is not open", range.fd);
  // Some of the device's own files are memfds too.
  Require(hca.kernel.FindAs<File>(range.fd) == nullptr, "descriptor %d is no dma-buf", range.fd);
  const internal::DmaBufKind kind = Check(internal::ExamineDmaBuf(range));
  Require(kind == internal::DmaBufKind::kExported || !hca.kernel.run.settings->is_strict,
          "under --strict, a memfd does not stand in for a dma-buf");
}

}  // namespace

void NewDmaBufMr(Request& request) {
  const std::shared_ptr<Pd> pd = request.ObjectIn<Pd>(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE);
  const auto start = request.In<uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_IOVA);
  const DmaBuf range = {request.In<int32_t>(UVERBS_ATTR_REG_DMABUF_MR_FD),
                        request.In<uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_OFFSET),
                        request.In<uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_LENGTH), start};
  Require((range.offset ^ start) % fw::kPageSize == 0,
          "the offset and the IOVA must lie equally far into their pages");
  const uint32_t access =
      request.Flags(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS,
                    static_cast<uint32_t>(Access::kAll) | IB_UVERBS_ACCESS_RELAXED_ORDERING);
  CheckAccess(request.hca, access);
  Require(request.Flags(kDmaBufDriverFlags, kDataDirect) == 0,
          "the adapter has no data-direct function");
  CheckDmaBuf(request.hca, range);

  const auto mr = std::make_shared<Mr>(request.hca);
  mr->region = Check(request.hca.channel.RegisterDmaBuf(*pd->domain, range, AccessOf(access)));
  mr->shape = {pd, range.offset, range.size, start, access};
  request.SetValue(UVERBS_ATTR_REG_DMABUF_MR_HANDLE, request.Add(mr));
  request.Out(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, mr->region->lkey);
  request.Out(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, mr->region->rkey);
}

const Mr* FindDmaBufMr(const Context& context, uint32_t lkey) {
  for (const auto& [handle, object] : context.objects()) {
    const auto* mr = dynamic_cast<const Mr*>(object.get());
    if (mr != nullptr && mr->region->is_dma_buf && mr->region->lkey == lkey) return mr;
  }
  return nullptr;
}

std::unique_ptr<DmaMemory> PinDmaBuf(Hca& hca, const DmaBuf& range, bool needs_write) {
  CheckDmaBuf(hca, range);
  // Linux maps it both ways whatever the rights, which bind keys but not rings.
  auto pinned = hca.channel.PinDmaBuf(range, /*writable=*/true);
  if (!pinned.ok() && !needs_write) pinned = hca.channel.PinDmaBuf(range, /*writable=*/false);
  return Check(std::move(pinned));
}

}  // namespace wick::shim
