#include "route.h"

#include <arpa/inet.h>
#include <linux/if_link.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include "link_family.h"
#include "wick/internal/netdev/changes.h"
#include "wick/internal/view/adapter_view.h"

namespace wick::shim::netlink {
namespace {

// Request types come in fours: new, delete, get and set.
constexpr uint16_t kKinds = 4, kGet = RTM_GETLINK % kKinds;
// RFC 2863's states, from a kernel header that clashes with libc's.
constexpr uint8_t kOperationalDown = 2, kOperationalUp = 6;

uint16_t SubjectOf(const nlmsghdr& request) { return request.nlmsg_type / kKinds * kKinds; }

template <class Test>
std::optional<AdapterView> FindAdapter(const Run& run, Test test) {
  for (uint32_t i = 0; i < run.settings->adapter_count; ++i) {
    if (AdapterView view(run, i); test(view) && view.IsPresent()) return view;
  }
  return std::nullopt;
}

// The index of the interface that a request is about, or zero.
uint32_t InterfaceNamedBy(const Run& run, const nlmsghdr& request) {
  const auto attribute = [&](size_t fixed_bytes, uint16_t type) {
    return Attributes(request, fixed_bytes).Find<uint32_t>(type).value_or(0);
  };
  // The headers of links, addresses, neighbours, queueing and statistics all have the interface's
  // index in the same place.
  const uint32_t in_header = FixedHeader<ifinfomsg>(request).ifi_index;
  switch (SubjectOf(request)) {
    case RTM_NEWLINK:
    case RTM_NEWLINKPROP: {
      if (in_header != 0) return in_header;
      const Attributes given(request, sizeof(ifinfomsg));
      const auto named = FindAdapter(run, [&](const AdapterView& view) {
        return given.Text(IFLA_IFNAME) == view.settings.interface;
      });
      return named ? named->interface_index() : 0;
    }
    case RTM_NEWROUTE: return attribute(sizeof(rtmsg), RTA_OIF);
    case RTM_NEWNEIGH: return in_header != 0 ? in_header : attribute(sizeof(ndmsg), NDA_IFINDEX);
    case RTM_NEWADDR:
    case RTM_NEWQDISC:
    case RTM_NEWTCLASS:
    case RTM_NEWTFILTER:
    case RTM_NEWSTATS: return in_header;
    default: return 0;
  }
}

Builder DescribeLink(const AdapterView& view, const Interface& interface, uint32_t wanted = 0) {
  const bool has_carrier = (interface.flags & IFF_RUNNING) != 0;
  const Bytes address = {interface.address, interface.address_size};
  Builder link(RTM_NEWLINK,
               ifinfomsg{AF_UNSPEC, 0, interface.hardware_type,
                         static_cast<int>(view.interface_index()), interface.flags, 0});
  link.PutText(IFLA_IFNAME, view.settings.interface)
      .Put<uint32_t>(IFLA_TXQLEN, view.queue_length())
      .Put<uint8_t>(IFLA_OPERSTATE, has_carrier ? kOperationalUp : kOperationalDown)
      .Put<uint8_t>(IFLA_LINKMODE, 0)
      .Put<uint32_t>(IFLA_MTU, interface.mtu)
      .Put<uint32_t>(IFLA_MIN_MTU, kSmallestMtu)
      .Put<uint32_t>(IFLA_MAX_MTU, view.largest_mtu())
      .Put<uint32_t>(IFLA_GROUP, 0)
      .Put<uint32_t>(IFLA_PROMISCUITY, interface.flags & IFF_PROMISC ? 1 : 0)
      .Put<uint32_t>(IFLA_NUM_TX_QUEUES, 1)
      .Put<uint32_t>(IFLA_NUM_RX_QUEUES, 1)
      .Put<uint8_t>(IFLA_CARRIER, has_carrier ? 1 : 0)
      .PutText(IFLA_QDISC, "mq")
      .PutBytes(IFLA_ADDRESS, address)
      .PutBytes(IFLA_BROADCAST, {interface.broadcast, interface.address_size})
      .PutBytes(IFLA_PERM_ADDRESS, view.settings.is_ethernet ? Bytes(view.settings.mac) : address)
      // The statistics count what passes through the kernel's own stack, which here is nothing.
      .Put<rtnl_link_stats64>(IFLA_STATS64, {})
      .Put<rtnl_link_stats>(IFLA_STATS, {});
  DescribeRelatives(view, (wanted & RTEXT_FILTER_VF) != 0, link);
  if (view.settings.is_ethernet) return link;
  const Builder ipoib = Builder()
                            .Put<uint16_t>(IFLA_IPOIB_PKEY, UINT16_MAX)
                            .Put<uint16_t>(IFLA_IPOIB_MODE, IPOIB_MODE_DATAGRAM)
                            .Put<uint16_t>(IFLA_IPOIB_UMCAST, 0);
  return link.Nest(IFLA_LINKINFO,
                   Builder().PutText(IFLA_INFO_KIND, "ipoib").Nest(IFLA_INFO_DATA, ipoib));
}

// Linux leaves out the links that a dump's filters do not match.
bool IsWantedLink(const AdapterView& view, const nlmsghdr& request) {
  const Attributes filters(request, sizeof(ifinfomsg));
  if (FixedHeader<ifinfomsg>(request).ifi_family == AF_BRIDGE || filters.Has(IFLA_TARGET_NETNSID)) {
    return false;
  }
  // A master of -1 asks for the links that have none.
  const int32_t master = filters.Find<int32_t>(IFLA_MASTER).value_or(0);
  if (master != 0 && static_cast<uint32_t>(std::max(master, 0)) != MasterOf(view)) return false;
  if (!filters.Has(IFLA_LINKINFO)) return true;
  const Bytes kind = filters.all.at(IFLA_LINKINFO);
  const char* own = view.settings.is_bond()     ? "bond"
                    : view.settings.is_ethernet ? nullptr
                                                : "ipoib";
  return own != nullptr && memmem(kind.data(), kind.size(), own, strlen(own)) != nullptr;
}

uint32_t ExtrasWantedBy(const nlmsghdr& request) {
  return Attributes(request, sizeof(ifinfomsg)).Find<uint32_t>(IFLA_EXT_MASK).value_or(0);
}

Builder DescribeAddress(const AdapterView& view) {
  constexpr uint32_t kForever = UINT32_MAX;
  const uint32_t address = view.settings.address;
  return Builder(RTM_NEWADDR, ifaddrmsg{AF_INET, kPrefixBits, IFA_F_PERMANENT, RT_SCOPE_UNIVERSE,
                                        view.interface_index()})
      .Put<uint32_t>(IFA_ADDRESS, htonl(address))
      .Put<uint32_t>(IFA_LOCAL, htonl(address))
      .Put<uint32_t>(IFA_BROADCAST, htonl(address | ~kNetworkMask))
      .PutText(IFA_LABEL, view.settings.interface)
      .Put<uint32_t>(IFA_FLAGS, IFA_F_PERMANENT)
      .Put<ifa_cacheinfo>(IFA_CACHEINFO, {kForever, kForever, 0, 0});
}

Builder DescribeRoute(const AdapterView& view, rtmsg route, uint32_t destination) {
  route.rtm_family = AF_INET;
  return Builder(RTM_NEWROUTE, route)
      .Put<uint32_t>(RTA_TABLE, route.rtm_table)
      .Put<uint32_t>(RTA_DST, htonl(destination))
      .Put<uint32_t>(RTA_PREFSRC, htonl(view.settings.address))
      .Put<uint32_t>(RTA_OIF, view.interface_index());
}

// Lists the routes that Linux makes for an interface's address.
void DumpRoutes(const AdapterView& view, const Interface& interface, const nlmsghdr& request,
                Reply& reply) {
  const auto wanted = FixedHeader<rtmsg>(request);
  const uint32_t table = Attributes(request, sizeof(rtmsg)).Find<uint32_t>(RTA_TABLE).value_or(0);
  const uint32_t flags = interface.flags & IFF_RUNNING ? 0 : RTNH_F_LINKDOWN;
  const auto add = [&](uint8_t in_table, uint8_t type, uint32_t destination, uint8_t bits) {
    if ((table != 0 && table != in_table) || (wanted.rtm_flags & RTM_F_CLONED)) return;
    const uint8_t scope = type == RTN_LOCAL ? RT_SCOPE_HOST : RT_SCOPE_LINK;
    reply.Add(DescribeRoute(view, {0, bits, 0, 0, in_table, RTPROT_KERNEL, scope, type, flags},
                            destination));
  };
  const uint32_t address = view.settings.address;
  add(RT_TABLE_LOCAL, RTN_LOCAL, address, 32);
  if ((interface.flags & IFF_UP) == 0) return;
  add(RT_TABLE_MAIN, RTN_UNICAST, address & kNetworkMask, kPrefixBits);
  add(RT_TABLE_LOCAL, RTN_BROADCAST, address | ~kNetworkMask, 32);
}

void Dump(const AdapterView& view, const nlmsghdr& request, Reply& reply) {
  const uint8_t family = FixedHeader<rtgenmsg>(request).rtgen_family;
  const bool has_ipv4 = (family == AF_UNSPEC || family == AF_INET) && view.has_device();
  const uint16_t type = request.nlmsg_type;
  if (type == RTM_GETLINK ? !IsWantedLink(view, request)
                          : !has_ipv4 || (type != RTM_GETADDR && type != RTM_GETROUTE)) {
    return;
  }
  // Without its fabric the adapter is gone, and the host's own entries must still be listed.
  const absl::StatusOr<Interface> interface = view.ReadInterface();
  if (!interface.ok() || !view.IsPresent()) return;
  if (type == RTM_GETLINK) reply.Add(DescribeLink(view, *interface, ExtrasWantedBy(request)));
  if (type == RTM_GETADDR) reply.Add(DescribeAddress(view));
  if (type == RTM_GETROUTE) DumpRoutes(view, *interface, request, reply);
}

// What `ip route get` asks. False if the address is not on an adapter's network.
bool LookUpRoute(const Run& run, uint32_t named, const nlmsghdr& request, Reply& reply) {
  if (FixedHeader<rtmsg>(request).rtm_family != AF_INET) return false;
  const Attributes given(request, sizeof(rtmsg));
  const uint32_t to = ntohl(given.Find<uint32_t>(RTA_DST).value_or(0));
  const uint32_t from = ntohl(given.Find<uint32_t>(RTA_SRC).value_or(0));
  const auto has_address = [](uint32_t address) {
    return [address](const AdapterView& view) {
      return view.has_device() && view.settings.address == address;
    };
  };
  const auto is_on_network = [&](const AdapterView& view) {
    return view.has_device() && ((view.settings.address ^ to) & kNetworkMask) == 0;
  };
  const auto local = FindAdapter(run, has_address(to)),
             source = FindAdapter(run, has_address(from));
  const auto way = FindAdapter(run, [&](const AdapterView& view) {
    if (named != 0) return view.interface_index() == named;
    if (local) return view.index == local->index;
    return is_on_network(view) && (!source || view.index == source->index);
  });
  if (!way) return false;
  Require(local || (Check(way->ReadInterface()).flags & IFF_UP), ENETUNREACH, "%s is down",
          way->settings.interface);
  const uint8_t type = local ? RTN_LOCAL : RTN_UNICAST;
  reply.Add(DescribeRoute(
      *way, {0, 32, 0, 0, RT_TABLE_MAIN, RTPROT_UNSPEC, RT_SCOPE_UNIVERSE, type, RTM_F_CLONED},
      to));
  return true;
}

void ChangeLink(const AdapterView& view, const nlmsghdr& request) {
  Require(request.nlmsg_type == RTM_SETLINK || (request.nlmsg_flags & NLM_F_EXCL) == 0, EEXIST,
          "%s is the adapter's", view.settings.interface);
  const auto wanted = FixedHeader<ifinfomsg>(request);
  const Attributes given(request, sizeof(ifinfomsg));
  const Interface interface = Check(view.ReadInterface());
  for (const auto& [type, value] : given.all) {
    if (type == IFLA_ADDRESS) {
      RequireSameHardwareAddress(view, interface, value);
    } else if (type == IFLA_IFNAME) {
      Require(given.Text(type) == view.settings.interface, EOPNOTSUPP, "%s cannot be renamed",
              view.settings.interface);
    } else if (type != IFLA_MTU && type != IFLA_EXT_MASK) {
      RefuseOtherChanges(view);
    }
  }
  // With no mask, all the flags are given, unless they are all zero.
  const uint32_t mask = wanted.ifi_change != 0  ? wanted.ifi_change
                        : wanted.ifi_flags != 0 ? ~0U
                                                : 0;
  InterfaceChange change =
      ChangeOfFlags(view, interface, (wanted.ifi_flags & mask) | (interface.flags & ~mask));
  change.mtu = given.Find<uint32_t>(IFLA_MTU);
  Check(view.ChangeInterface(change));
}

}  // namespace

bool IsRouteDump(const nlmsghdr& request) {
  return request.nlmsg_type % kKinds == kGet && (request.nlmsg_flags & NLM_F_DUMP) != 0;
}

Datagram DescribeChange(const Run& run, uint32_t adapter_index) {
  const AdapterView view(run, adapter_index);
  const Builder link = DescribeLink(view, Check(view.ReadInterface()));
  return {link.bytes().begin(), link.bytes().end()};
}

bool AnswerRoute(const Run& run, const nlmsghdr& request, Reply& reply) {
  const uint32_t named = InterfaceNamedBy(run, request);
  const auto view =
      FindAdapter(run, [&](const AdapterView& each) { return each.interface_index() == named; });
  if (reply.is_dump()) {
    for (uint32_t i = 0; i < run.settings->adapter_count; ++i) {
      if (named == 0 || (view && view->index == i)) Dump(AdapterView(run, i), request, reply);
    }
    return view.has_value();
  }
  if (request.nlmsg_type == RTM_GETROUTE && LookUpRoute(run, named, request, reply)) return true;
  if (!view) return false;
  switch (request.nlmsg_type) {
    case RTM_GETLINK:
      reply.Add(DescribeLink(*view, Check(view->ReadInterface()), ExtrasWantedBy(request)));
      break;
    case RTM_NEWLINK:
    case RTM_SETLINK: ChangeLink(*view, request); break;
    case RTM_GETSTATS:
      reply.Add(Builder(RTM_NEWSTATS, FixedHeader<if_stats_msg>(request))
                    .Put<rtnl_link_stats64>(IFLA_STATS_LINK_64, {}));
      break;
    case RTM_GETROUTE: Refuse(ENETUNREACH, "%s has only IPv4 routes", view->settings.interface);
    default: RefuseOtherChanges(*view);
  }
  return true;
}

}  // namespace wick::shim::netlink
