#include "generic.h"

#include <linux/devlink.h>
#include <linux/ethtool_netlink.h>
#include <linux/genetlink.h>

#include "wick/internal/view/adapter_view.h"

namespace wick::shim::netlink {
namespace {

// The family number that devlink gets on a host without it: the last that Linux would give out.
constexpr uint16_t kSpareFamily = GENL_MAX_ID;
constexpr char kBus[] = "pci", kRoceParameter[] = "enable_roce";

// The host's number for devlink, or else kSpareFamily.
uint16_t AskForDevlinkFamily() {
  const std::unique_ptr<mnl_socket, decltype(&mnl_socket_close)> host(
      mnl_socket_open2(NETLINK_GENERIC, SOCK_CLOEXEC), mnl_socket_close);
  if (!host) Fail(errno);
  const Builder question = Builder(GENL_ID_CTRL, genlmsghdr{CTRL_CMD_GETFAMILY, 1, 0})
                               .PutText(CTRL_ATTR_FAMILY_NAME, DEVLINK_GENL_NAME);
  Datagram bytes(question.bytes().begin(), question.bytes().end());
  reinterpret_cast<nlmsghdr*>(bytes.data())->nlmsg_flags = NLM_F_REQUEST;
  if (mnl_socket_sendto(host.get(), bytes.data(), bytes.size()) < 0) Fail(errno);
  bytes.resize(1 << 16);
  if (mnl_socket_recvfrom(host.get(), bytes.data(), bytes.size()) < 0) Fail(errno);
  const auto& answer = *reinterpret_cast<const nlmsghdr*>(bytes.data());
  if (answer.nlmsg_type != GENL_ID_CTRL) return kSpareFamily;
  return Attributes(answer, GENL_HDRLEN).Find<uint16_t>(CTRL_ATTR_FAMILY_ID).value_or(kSpareFamily);
}

uint16_t DevlinkFamily() {
  static std::atomic<uint16_t> family = 0;
  if (family == 0) family = AskForDevlinkFamily();
  return family;
}

bool FindFamily(const Attributes& given, Reply& reply) {
  const std::string name = given.Text(CTRL_ATTR_FAMILY_NAME);
  // The ethtool family is hidden. ethtool then uses ioctls, as on an older kernel, for the host's
  // devices too.
  if (name == ETHTOOL_GENL_NAME) Answer(ENOENT);
  if (name != DEVLINK_GENL_NAME || DevlinkFamily() != kSpareFamily) return false;
  reply.Add(Builder(GENL_ID_CTRL, genlmsghdr{CTRL_CMD_NEWFAMILY, 2, 0})
                .PutText(CTRL_ATTR_FAMILY_NAME, name)
                .Put<uint16_t>(CTRL_ATTR_FAMILY_ID, kSpareFamily)
                .Put<uint32_t>(CTRL_ATTR_VERSION, DEVLINK_GENL_VERSION)
                .Put<uint32_t>(CTRL_ATTR_HDRSIZE, 0)
                .Put<uint32_t>(CTRL_ATTR_MAXATTR, DEVLINK_ATTR_MAX));
  return true;
}

Builder About(const AdapterView& view, uint8_t command) {
  return Builder(DevlinkFamily(), genlmsghdr{command, DEVLINK_GENL_VERSION, 0})
      .PutText(DEVLINK_ATTR_BUS_NAME, kBus)
      .PutText(DEVLINK_ATTR_DEV_NAME, view.settings.pci_address);
}

Builder DescribeVersions(const AdapterView& view) {
  const auto version = [](const char* name, const char* value) {
    return Builder()
        .PutText(DEVLINK_ATTR_INFO_VERSION_NAME, name)
        .PutText(DEVLINK_ATTR_INFO_VERSION_VALUE, value);
  };
  Builder info = About(view, DEVLINK_CMD_INFO_GET);
  info.PutText(DEVLINK_ATTR_INFO_DRIVER_NAME, kDriverName)
      .Nest(DEVLINK_ATTR_INFO_VERSION_FIXED, version("fw.psid", view.settings.board_id));
  for (const uint16_t kind :
       {DEVLINK_ATTR_INFO_VERSION_RUNNING, DEVLINK_ATTR_INFO_VERSION_STORED}) {
    for (const char* name : {"fw.version", "fw"}) {
      info.Nest(kind, version(name, view.settings.firmware));
    }
  }
  return info;
}

Builder DescribeRoceParameter(const AdapterView& view) {
  Builder value;
  value.Put<uint8_t>(DEVLINK_ATTR_PARAM_VALUE_CMODE, DEVLINK_PARAM_CMODE_DRIVERINIT);
  if (view.settings.is_ethernet) value.PutFlag(DEVLINK_ATTR_PARAM_VALUE_DATA);
  return About(view, DEVLINK_CMD_PARAM_GET)
      .Nest(DEVLINK_ATTR_PARAM, Builder()
                                    .PutText(DEVLINK_ATTR_PARAM_NAME, kRoceParameter)
                                    .PutFlag(DEVLINK_ATTR_PARAM_GENERIC)
                                    .Put<uint8_t>(DEVLINK_ATTR_PARAM_TYPE, MNL_TYPE_FLAG)
                                    .Nest(DEVLINK_ATTR_PARAM_VALUES_LIST,
                                          Builder().Nest(DEVLINK_ATTR_PARAM_VALUE, value)));
}

void AnswerDevlink(const AdapterView& view, uint8_t command, const Attributes& given,
                   Reply& reply) {
  switch (command) {
    case DEVLINK_CMD_GET: return reply.Add(About(view, DEVLINK_CMD_NEW));
    case DEVLINK_CMD_INFO_GET: return reply.Add(DescribeVersions(view));
    case DEVLINK_CMD_PARAM_GET:
      Require(reply.is_dump() || given.Text(DEVLINK_ATTR_PARAM_NAME) == kRoceParameter,
              "the adapter's only parameter is %s", std::string(kRoceParameter));
      return reply.Add(DescribeRoceParameter(view));
    case DEVLINK_CMD_ESWITCH_GET:
      Require(view.settings.is_ethernet && !view.settings.is_virtual_function, EOPNOTSUPP,
              "only the physical function of an Ethernet port has a mode of switching");
      return reply.Add(
          About(view, DEVLINK_CMD_ESWITCH_GET)
              .Put<uint16_t>(DEVLINK_ATTR_ESWITCH_MODE, DEVLINK_ESWITCH_MODE_LEGACY)
              .Put<uint8_t>(DEVLINK_ATTR_ESWITCH_INLINE_MODE, DEVLINK_ESWITCH_INLINE_MODE_NONE)
              .Put<uint8_t>(DEVLINK_ATTR_ESWITCH_ENCAP_MODE, DEVLINK_ESWITCH_ENCAP_MODE_NONE));
    default:
      // devlink's other lists, such as ports, are empty.
      Require(reply.is_dump(), EOPNOTSUPP, "the adapter lacks devlink's command %d", command);
  }
}

}  // namespace

bool AnswerGeneric(const Run& run, const nlmsghdr& request, Reply& reply) {
  const uint8_t command = FixedHeader<genlmsghdr>(request).cmd;
  const Attributes given(request, GENL_HDRLEN);
  if (request.nlmsg_type == GENL_ID_CTRL) {
    return command == CTRL_CMD_GETFAMILY && !reply.is_dump() && FindFamily(given, reply);
  }
  if (request.nlmsg_type != DevlinkFamily()) return false;
  const std::string named = given.Text(DEVLINK_ATTR_DEV_NAME);
  for (uint32_t i = 0; i < run.settings->adapter_count; ++i) {
    const AdapterView view(run, i);
    if (view.settings.is_bond() || !view.IsPresent()) continue;
    const bool is_named =
        named == view.settings.pci_address && given.Text(DEVLINK_ATTR_BUS_NAME) == kBus;
    if (is_named || (named.empty() && reply.is_dump())) {
      AnswerDevlink(view, command, given, reply);
    }
    if (is_named) return true;
  }
  if (DevlinkFamily() != kSpareFamily) return false;
  Require(reply.is_dump(), ENODEV, "devlink has no device '%s'", named);
  return true;
}

}  // namespace wick::shim::netlink
