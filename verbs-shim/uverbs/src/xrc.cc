#include "wick/internal/uverbs/xrc.h"

#include <fcntl.h>

#include "absl/strings/str_format.h"
#include "wick/internal/uverbs/request.h"
#include "wick/internal/uverbs/verbs_adapter.h"

namespace wick::shim {
namespace {

void OpenDomain(Request& request, const ib_uverbs_open_xrcd& in, ib_uverbs_open_xrcd_resp& out) {
  const auto xrcd = std::make_shared<Xrcd>(request.hca);
  xrcd->domain =
      VerbsOf(request.hca).xrc.Open(static_cast<int>(in.fd), static_cast<int>(in.oflags));
  request.hca.AddNumbered({fw::AllocXrcd::kOpcode, xrcd->domain->number}, xrcd->domain);
  out.xrcd_handle = request.Add(xrcd);
}

void CloseDomain(Request& request, const ib_uverbs_close_xrcd& in, NoReply&) {
  request.Remove<Xrcd>(in.xrcd_handle);
}

void OpenTarget(Request& request, const ib_uverbs_open_qp& in, ib_uverbs_create_qp_resp& out) {
  const std::shared_ptr<Xrcd> xrcd = request.Find<Xrcd>(in.pd_handle);
  Require(in.qp_type == IB_UVERBS_QPT_XRC_TGT, "only an XRC target can be opened");
  const auto found = xrcd->domain->targets.find(in.qpn);
  if (found == xrcd->domain->targets.end()) {
    Fail(EINVAL, absl::StrFormat("QP %#x is no XRC target of this domain in this process; each "
                                 "process holds its own part of the adapter, so XRC objects "
                                 "cannot be shared between processes",
                                 in.qpn));
  }
  const Notifier events(request.hca.kernel, request.context.default_events, in.user_handle);
  out.qp_handle = request.Add(std::make_shared<Qp>(found->second.lock(), xrcd, events));
  out.qpn = in.qpn;
}

constexpr Command kXrcCommands[] = {
    Handle<OpenDomain>(IB_USER_VERBS_CMD_OPEN_XRCD),
    Handle<CloseDomain>(IB_USER_VERBS_CMD_CLOSE_XRCD, Needs::kContext),
    Handle<OpenTarget>(IB_USER_VERBS_CMD_OPEN_QP),
};

}  // namespace

XrcDomain::XrcDomain(const Hca& hca) : number(hca.Create(fw::AllocXrcd(), object).xrcd()) {}

std::shared_ptr<XrcDomain> XrcDomains::Open(int fd, int flags) {
  if (fd == -1) return std::make_shared<XrcDomain>(hca_);
  Require(fcntl(fd, F_GETFD) >= 0, EBADF, "descriptor %d is not open", fd);
  std::weak_ptr<XrcDomain>& known = by_inode_[InodeOf(fd)];
  std::shared_ptr<XrcDomain> domain = known.lock();
  if (!domain && (flags & O_CREAT) == 0) {
    Fail(EAGAIN,
         "this process has no XRC domain on that file, and one that another process made cannot "
         "be shared; give O_CREAT");
  }
  Require(!domain || (flags & O_EXCL) == 0,
          "the file has an XRC domain already, and O_EXCL was given");
  if (!domain) known = domain = std::make_shared<XrcDomain>(hca_);
  return domain;
}

Verbs XrcVerbs() { return {{}, kXrcCommands}; }

}  // namespace wick::shim
