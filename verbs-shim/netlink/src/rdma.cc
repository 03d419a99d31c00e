#include "rdma.h"

#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_netlink.h>
#include <sys/sysmacros.h>

#include "absl/strings/strip.h"
#include "wick/internal/netlink/resources.h"
#include "wick/internal/view/adapter_view.h"

namespace wick::shim::netlink {
namespace {

struct Question {
  AdapterView Adapter() const {
    const std::optional<uint32_t> number = given.Find<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX);
    AdapterView view(run, number.value_or(0) % kMaxAdapters);
    Require(view.has_device() && view.IsPresent() && number == view.DeviceIndex(),
            "it names no device of this run");
    Require(given.Find<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(fw::kOwnPort) == fw::kOwnPort,
            "the device has only port 1");
    return view;
  }
  AdapterView AdapterAndPort() const {
    Require(given.Has(RDMA_NLDEV_ATTR_PORT_INDEX), "it names no port");
    return Adapter();
  }
  // The adapter that the request names, or all of them for a dump.
  std::vector<AdapterView> Adapters() const {
    if (!reply.is_dump()) return {Adapter()};
    std::vector<AdapterView> all;
    for (uint32_t i = 0; i < run.settings->device_count; ++i) {
      if (AdapterView view(run, i); view.IsPresent()) all.push_back(view);
    }
    return all;
  }
  // The start of an answer about a device.
  Builder About(const AdapterView& view) const {
    return Builder(type)
        .Put<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX, view.DeviceIndex())
        .PutText(RDMA_NLDEV_ATTR_DEV_NAME, view.settings.name);
  }

  const Run& run;
  const uint16_t type;
  const Attributes given;
  Reply& reply;
};

void DescribeDevices(const Question& question) {
  for (const AdapterView& view : question.Adapters()) {
    const Settings::Adapter& adapter = view.settings;
    question.reply.Add(
        question.About(view)
            .Put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, fw::kOwnPort)
            .Put<uint64_t>(RDMA_NLDEV_ATTR_CAP_FLAGS, adapter.device_flags)
            .PutText(RDMA_NLDEV_ATTR_FW_VERSION, adapter.firmware)
            .Put<uint64_t>(RDMA_NLDEV_ATTR_NODE_GUID, adapter.node_guid)
            .Put<uint64_t>(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, adapter.system_image_guid)
            .Put<uint8_t>(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, IBV_NODE_CA)
            .Put<uint8_t>(RDMA_NLDEV_ATTR_DEV_DIM, 1)
            .PutText(RDMA_NLDEV_ATTR_DEV_PROTOCOL, adapter.is_ethernet ? "roce" : "ib"));
  }
}

void DescribeLink(const Question& question) {
  const AdapterView view =
      question.reply.is_dump() ? question.Adapter() : question.AdapterAndPort();
  const internal::mad::PortInfo port = Check(view.ReadPort());
  Builder link = question.About(view).Put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, fw::kOwnPort);
  if (!view.settings.is_ethernet) {
    link.Put<uint64_t>(RDMA_NLDEV_ATTR_CAP_FLAGS, port.capability_mask() | IB_UVERBS_PCF_CM_SUP)
        .Put<uint64_t>(RDMA_NLDEV_ATTR_SUBNET_PREFIX, port.gid_prefix())
        .Put<uint32_t>(RDMA_NLDEV_ATTR_LID, port.lid())
        .Put<uint32_t>(RDMA_NLDEV_ATTR_SM_LID, port.manager_lid())
        .Put<uint8_t>(RDMA_NLDEV_ATTR_LMC, port.lmc());
  }
  link.Put<uint8_t>(RDMA_NLDEV_ATTR_PORT_STATE, static_cast<uint8_t>(port.state()))
      .Put<uint8_t>(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, port.physical_state());
  // IPoIB's device is a user of the port, and so is not named.
  if (view.settings.is_ethernet) {
    link.Put<uint32_t>(RDMA_NLDEV_ATTR_NDEV_INDEX, view.interface_index())
        .PutText(RDMA_NLDEV_ATTR_NDEV_NAME, view.settings.interface);
  }
  question.reply.Add(link);
}

void DescribeCharacterDevice(const Question& question) {
  const std::string kind = question.given.Text(RDMA_NLDEV_ATTR_CHARDEV_TYPE);
  Builder answer(question.type);
  const auto give = [&](const std::string& name, uint32_t major, uint32_t minor, uint64_t abi) {
    question.reply.Add(answer.Put<uint64_t>(RDMA_NLDEV_ATTR_CHARDEV, makedev(major, minor))
                           .Put<uint64_t>(RDMA_NLDEV_ATTR_CHARDEV_ABI, abi)
                           .PutText(RDMA_NLDEV_ATTR_CHARDEV_NAME, name));
  };
  if (kind == "rdma_cm") return give(kind, kCmMajor, kCmMinor, kCmAbi);
  Require(kind == "uverbs" || kind == "umad" || kind == "issm", ENOENT,
          "there is no character device of the kind '%s'", kind);
  const AdapterView view = kind == "uverbs" ? question.Adapter() : question.AdapterAndPort();
  const std::string name = kind + std::to_string(view.index);
  if (kind == "uverbs") {
    answer.Put<uint32_t>(RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, RDMA_DRIVER_MLX5);
    return give(name, kVerbsMajor, kFirstVerbsMinor + view.index, MLX5_IB_UVERBS_ABI_VERSION);
  }
  Require(!view.settings.is_ethernet, EOPNOTSUPP, "an Ethernet port has no %s device", kind);
  give(name, kVerbsMajor, (kind == "umad" ? kFirstMadMinor : kFirstManagerMinor) + view.index,
       kMadAbi);
}

void DescribeSystem(const Question& question) {
  // Every network namespace sees the devices, and a fork leaves registered memory with the parent.
  question.reply.Add(Builder(question.type)
                         .Put<uint8_t>(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, 1)
                         .Put<uint8_t>(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, 1));
}

void CountResources(const Question& question) {
  for (const AdapterView& view : question.Adapters()) {
    const Datagram census = ResourcesOfNode(view);
    std::map<uint16_t, uint64_t> counts;
    for (const nlmsghdr* each : SplitMessages(census)) ++counts[each->nlmsg_type];
    Builder summary;
    for (const ResourceKind& kind : kResourceKinds) {
      summary.Nest(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY,
                   Builder()
                       .PutText(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kind.name)
                       .Put<uint64_t>(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, counts[kind.entry]));
    }
    question.reply.Add(question.About(view).Nest(RDMA_NLDEV_ATTR_RES_SUMMARY, summary));
  }
}

void DumpResources(const Question& question, const ResourceKind& kind) {
  constexpr size_t kRoomForOneMore = 512;
  const AdapterView view = question.Adapter();
  const Datagram census = ResourcesOfNode(view);
  Builder table;
  const auto flush = [&] {
    if (table.payload().empty()) return;
    question.reply.Add(question.About(view).Nest(kind.table, std::exchange(table, Builder())));
  };
  for (const nlmsghdr* each : SplitMessages(census)) {
    if (each->nlmsg_type != kind.entry) continue;
    if (question.given.Has(RDMA_NLDEV_ATTR_PORT_INDEX) &&
        !Attributes(*each, 0).Has(RDMA_NLDEV_ATTR_PORT_INDEX)) {
      continue;
    }
    table.PutBytes(kind.entry, {static_cast<const uint8_t*>(mnl_nlmsg_get_payload(each)),
                                mnl_nlmsg_get_payload_len(each)});
    if (table.payload().size() + kRoomForOneMore > Reply::kDatagramBytes) flush();
  }
  flush();
}

void FindResource(const Question& question, const ResourceKind& kind) {
  const AdapterView view = question.Adapter();
  const std::optional<uint32_t> number = question.given.Find<uint32_t>(kind.number);
  Require(number.has_value(), "it names no %s", kind.name);
  const Datagram census = ResourcesOfNode(view);
  for (const nlmsghdr* each : SplitMessages(census)) {
    if (each->nlmsg_type != kind.entry) continue;
    const Attributes found(*each, 0);
    if (found.Find<uint32_t>(kind.number) != number) continue;
    Builder answer = question.About(view);
    for (const auto& [type, value] : found.all) answer.PutBytes(type, value);
    return question.reply.Add(answer);
  }
  Refuse(ENOENT, "there is no %s %d", kind.name, *number);
}

void ListResources(const Question& question, const ResourceKind& kind) {
  question.reply.is_dump() ? DumpResources(question, kind) : FindResource(question, kind);
}

// Lists the port's hardware counters, each with its value or else with its place in the list.
void ListCounters(const Question& question, bool with_values) {
  const AdapterView view = question.AdapterAndPort();
  Builder table;
  uint32_t place = 0;
  for (const auto& [path, value] : Check(view.ReadCounters()).ByName({})) {
    absl::string_view name = path;
    if (!absl::ConsumePrefix(&name, "hw_counters/")) continue;
    Builder entry = Builder().PutText(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, std::string(name));
    with_values ? entry.Put<uint64_t>(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, value)
                : entry.Put<uint32_t>(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_INDEX, place++);
    table.Nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY, entry);
  }
  question.reply.Add(question.About(view)
                         .Put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, fw::kOwnPort)
                         .Nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTERS, table));
}

void DescribeStatistics(const Question& question) {
  const auto subject = question.given.Find<uint32_t>(RDMA_NLDEV_ATTR_STAT_RES);
  if (!subject) return ListCounters(question, /*with_values=*/true);
  // Regions are listed, though their page faults are counted only for the whole adapter.
  if (subject == RDMA_NLDEV_ATTR_RES_MR) {
    return ListResources(question,
                         *std::ranges::find(kResourceKinds, subject, &ResourceKind::table));
  }
  Require(subject == RDMA_NLDEV_ATTR_RES_QP, "only ports, QPs and regions have statistics");
  // No QP can be bound to a counter of its own, so their list is empty.
  const AdapterView view = question.Adapter();
  if (question.reply.is_dump()) return;
  Require(!question.given.Has(RDMA_NLDEV_ATTR_STAT_COUNTER_ID), ENOENT, "no QP has a counter");
  question.reply.Add(question.About(view)
                         .Put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, fw::kOwnPort)
                         .Put<uint32_t>(RDMA_NLDEV_ATTR_STAT_MODE, RDMA_COUNTER_MODE_NONE));
}

}  // namespace

void AnswerRdma(const Run& run, const nlmsghdr& request, Reply& reply) {
  const uint16_t command = RDMA_NL_GET_OP(request.nlmsg_type);
  Require(RDMA_NL_GET_CLIENT(request.nlmsg_type) == RDMA_NL_NLDEV, EOPNOTSUPP,
          "only requests about devices are answered");
  const Question question = {run, request.nlmsg_type, Attributes(request, 0), reply};
  for (const ResourceKind& kind : kResourceKinds) {
    if (command == kind.command) return ListResources(question, kind);
  }
  switch (command) {
    case RDMA_NLDEV_CMD_GET: return DescribeDevices(question);
    case RDMA_NLDEV_CMD_PORT_GET: return DescribeLink(question);
    case RDMA_NLDEV_CMD_GET_CHARDEV: return DescribeCharacterDevice(question);
    case RDMA_NLDEV_CMD_SYS_GET: return DescribeSystem(question);
    case RDMA_NLDEV_CMD_RES_GET: return CountResources(question);
    case RDMA_NLDEV_CMD_STAT_GET: return DescribeStatistics(question);
    case RDMA_NLDEV_CMD_STAT_GET_STATUS: return ListCounters(question, /*with_values=*/false);
    default:
      Refuse(EOPNOTSUPP,
             "devices cannot be added or changed, and give no raw contexts (command %d)", command);
  }
}

}  // namespace wick::shim::netlink
