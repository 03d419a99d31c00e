#include "wick/internal/uverbs/request.h"

#include "call_names.h"

namespace wick::shim {
namespace {

constexpr Method kInvokeWrite = {UVERBS_OBJECT_DEVICE,
                                 UVERBS_METHOD_INVOKE_WRITE,
                                 {.core = UVERBS_ATTR_WRITE_CMD + 1, .driver = 2},
                                 nullptr,
                                 Needs::kNothing};

template <class Row, class Matches>
const Row* FindRow(std::span<const Row> Verbs::*table, Matches matches) {
  for (const Verbs& family : {QpStateVerbs(), QpVerbs(), MemoryVerbs(), CqVerbs(), SrqVerbs(),
                              AddressVerbs(), DeviceVerbs(), XrcVerbs(), DeviceMemoryVerbs(),
                              DevxVerbs(), WqVerbs(), FlowVerbs(), RateVerbs(), VarVerbs()}) {
    const auto found = std::ranges::find_if(family.*table, matches);
    if (found != (family.*table).end()) return &*found;
  }
  return nullptr;
}

// libibverbs tries these methods first, and then sends the older command, so no call fails.
bool IsRetriedAsCommand(uint16_t object, uint16_t method) {
  constexpr std::pair<uint16_t, uint16_t> kRetried[] = {
      {UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY},
      {UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY},
      {UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY},
      {UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY},
      {UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY}};
  return std::ranges::count(kRetried, std::pair(object, method)) != 0;
}

}  // namespace

Request::Request(Context& on, int descriptor, uint64_t argument)
    : context(on), hca(on.hca), fd(descriptor), argument_(argument) {
  const UserMemory& user = hca.kernel.user;
  const auto header = user.Read<ib_uverbs_ioctl_hdr>(argument);
  Require(header.length <= fw::kPageSize &&
              header.length == sizeof(header) + header.num_attrs * sizeof(ib_uverbs_attr),
          "the length in the header does not fit its attributes");
  Require(header.reserved1 == 0 && header.reserved2 == 0, EPROTONOSUPPORT,
          "a reserved field of the header is set");
  Require(header.driver_id == RDMA_DRIVER_MLX5, "the request is for driver %d, which is not mlx5",
          header.driver_id);
  object_ = header.object_id;
  method_ = header.method_id;
  attributes_.resize(header.num_attrs);
  user.Read(argument + sizeof(header),
            {reinterpret_cast<uint8_t*>(attributes_.data()), header.length - sizeof(header)});
}

void Request::Run() {
  AsCall([&] { return NameOfMethod(object_, method_); }, [&] { RunMethod(); });
}

void Request::RunMethod() {
  const auto is_it = [&](const Method& each) {
    return each.object == object_ && each.method == method_;
  };
  const Method* method = is_it(kInvokeWrite) ? &kInvokeWrite : FindRow(&Verbs::methods, is_it);
  if (method == nullptr && IsRetriedAsCommand(object_, method_)) Answer(EPROTONOSUPPORT);
  Require(method != nullptr, EPROTONOSUPPORT, "Wick does not implement it");
  CheckAttributes(*method);
  CheckNeeds(method->needs);
  try {
    if (method != &kInvokeWrite) return method->run(*this);
    const auto number = In<uint64_t>(UVERBS_ATTR_WRITE_CMD);
    AsCall([&] { return NameOfCommand(number); }, [&] { RunCommand(number); });
  } catch (...) {
    if (added_) context.Remove(*added_);
    throw;
  }
}

void Request::RunCommand(uint64_t number) {
  Require(
      (number & ~uint64_t{IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_CMD_COMMAND_MASK}) == 0,
      "the command has unknown flags");
  const Command* command =
      FindRow(&Verbs::commands, [&](const Command& each) { return each.number == number; });
  Require(command != nullptr, EOPNOTSUPP, "Wick does not implement it");
  // By this empty query, libibverbs finds out whether commands may come by ioctl.
  if (number == IB_USER_VERBS_CMD_QUERY_DEVICE && attributes_.size() == 1) Answer(ENOSPC);
  Require(SizeOf(UVERBS_ATTR_CORE_IN) >= command->input_bytes &&
              SizeOf(UVERBS_ATTR_CORE_OUT) >= command->output_bytes,
          ENOSPC, "the command or the room for its reply is too short");
  CheckNeeds(command->needs);
  command->run(*this);
}

void Request::CheckAttributes(const Method& method) const {
  for (const ib_uverbs_attr& attribute : attributes_) {
    const uint16_t space = attribute.attr_id >> UVERBS_ID_NS_SHIFT;
    const uint16_t known = space == 0 ? method.known.core : space == 1 ? method.known.driver : 0;
    if ((attribute.attr_id & ~UVERBS_ID_NS_MASK) >= known) {
      Require((attribute.flags & UVERBS_ATTR_F_MANDATORY) == 0, EPROTONOSUPPORT,
              "Wick does not implement its attribute %#x", attribute.attr_id);
      continue;
    }
    Require(FindAttribute(attribute.attr_id) == &attribute && attribute.attr_data.reserved == 0,
            "attribute %#x is given twice, or has reserved bits set", attribute.attr_id);
  }
}

void Request::CheckNeeds(Needs needs) const {
  Require(needs == Needs::kNothing || context.description.has_value(),
          "the descriptor has no context yet");
  Require(needs != Needs::kWorkingContext || !hca.has_failed(), EIO, "the adapter has failed");
}

const ib_uverbs_attr* Request::FindAttribute(uint16_t id) const {
  const auto found = std::ranges::find(attributes_, id, &ib_uverbs_attr::attr_id);
  return found != attributes_.end() ? &*found : nullptr;
}

const ib_uverbs_attr& Request::Attribute(uint16_t id) const {
  Require(Has(id), "attribute %#x is missing", id);
  return *FindAttribute(id);
}

uint64_t Request::PlaceOf(const ib_uverbs_attr& attribute) const {
  return argument_ + sizeof(ib_uverbs_ioctl_hdr) +
         (&attribute - attributes_.data()) * sizeof(attribute);
}

size_t Request::SizeOf(uint16_t id) const { return Has(id) ? Attribute(id).len : 0; }

void Request::Read(uint16_t id, MutableBytes to) const {
  to = to.first(std::min(to.size(), SizeOf(id)));
  if (to.empty()) return;
  const ib_uverbs_attr& attribute = Attribute(id);
  if (attribute.len > sizeof(attribute.data)) return hca.kernel.user.Read(attribute.data, to);
  std::memcpy(to.data(), &attribute.data, to.size());
}

uint64_t Request::Flags(uint16_t id, uint64_t allowed) const {
  Require(!Has(id) || SizeOf(id) == sizeof(uint32_t) || SizeOf(id) == sizeof(uint64_t),
          "the flags in attribute %#x have neither 4 nor 8 bytes", id);
  const auto flags = InPart<uint64_t>(id);
  Require((flags & ~allowed) == 0, "flags %#x are not allowed", flags & ~allowed);
  return flags;
}

void Request::OutPart(uint16_t id, Bytes bytes) {
  if (!Has(id)) return;
  const ib_uverbs_attr& attribute = Attribute(id);
  std::vector<uint8_t> padded(attribute.len);
  std::copy_n(bytes.begin(), std::min(bytes.size(), padded.size()), padded.begin());
  hca.kernel.user.Write(attribute.data, padded);
  const uint16_t flags = attribute.flags | UVERBS_ATTR_F_VALID_OUTPUT;
  hca.kernel.user.Write(PlaceOf(attribute) + offsetof(ib_uverbs_attr, flags), fw::AsBytes(flags));
}

uint64_t Request::Value(uint16_t id) const {
  Require(Attribute(id).len == 0, "attribute %#x must be a handle or a descriptor", id);
  return Attribute(id).data;
}

void Request::SetValue(uint16_t id, uint64_t value) {
  Value(id);
  hca.kernel.user.Write(PlaceOf(Attribute(id)) + offsetof(ib_uverbs_attr, data),
                        fw::AsBytes(value));
}

uint32_t Request::Add(std::shared_ptr<Object> object) {
  return *(added_ = context.Add(std::move(object)));
}

std::shared_ptr<EventFile> Request::EventFileIn(
    uint16_t id, std::initializer_list<EventFile::Kind> kinds) const {
  if (!Has(id)) return nullptr;
  const auto channel = static_cast<int>(Value(id));
  auto file = hca.kernel.FindAs<EventFile>(channel);
  if (!file && context.is_inherited()) {
    file = hca.kernel.ReplaceInheritedEvents(channel, *kinds.begin());
    if (file && file->kind() == EventFile::Kind::kAsync) hca.async_files.push_back(file);
  }
  Require(file != nullptr && std::ranges::count(kinds, file->kind()) != 0, EBADF,
          "the descriptor is no event channel of the right kind");
  return file;
}

Notifier Request::AsyncNotifier(uint16_t file_id, uint64_t element) const {
  const auto file = EventFileIn(file_id, {EventFile::Kind::kAsync});
  return {hca.kernel, file ? file : context.default_events, element};
}

}  // namespace wick::shim
