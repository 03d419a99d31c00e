// What users hand to Wick as text or as a file.
#include <sys/mman.h>
#include <unistd.h>

#include "absl/strings/str_split.h"
#include "fuzz/targets.h"
#include "paste.h"
#include "replay.h"
#include "wick/emu/topology.h"
#include "wick/testing.h"
#include "wick/unique_fd.h"

namespace wick::fuzz {
namespace {

std::string TextOf(Bytes input) { return {input.begin(), input.end()}; }

void Require(bool holds) {
  if (!holds) abort();
}

void ReadEveryField(const trace::Record& record) {
  Require(!tool::TitleOf(record).empty() || record.kind == trace::Kind::kStart);
  for (const tool::NamedField& each : tool::FieldsOf(record))
    Require(!(each.Path() + each.TextIn(record.body)).empty());
}

}  // namespace

void Traces(Bytes input) {
  constexpr uint16_t kMostNodes = 4;
  const internal::UniqueFd file(memfd_create("trace", MFD_CLOEXEC));
  Require(write(file.get(), input.data(), input.size()) == std::ssize(input));
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  auto reader = trace::Reader::Open(path);
  if (!reader.ok()) return;
  tool::Comparison comparison;
  for (trace::Record record; reader->Next(record);) {
    ReadEveryField(record);
    if (!tool::IsSignificant(record)) continue;
    comparison.Add(tool::Comparison::kFirst, record);
    comparison.Add(tool::Comparison::kSecond, record);
  }
  comparison.Finish();
  Require(comparison.differences.empty());

  const auto host = emu::VirtualHost::Create({});
  for (uint16_t i = 0; i < kMostNodes; ++i) host->AddNode();
  tool::ReplayCounts counts;
  const auto open = [&](uint16_t node) { return host->Open(1 + (node - 1U) % kMostNodes); };
  tool::Replay(path, {open, true, [](const tool::Difference&) { return true; }}, counts)
      .IgnoreError();
}

void Pastes(Bytes input) {
  tool::PasteReader reader([](const tool::Finding& finding) {
    if (finding.dump) ReadEveryField(*finding.dump);
  });
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(TextOf(input), '\n')))
    reader.AddLine(line);
  reader.Finish();
}

void Profiles(Bytes input) {
  const auto profile = emu::ParseProfile(TextOf(input), "input");
  if (!profile.ok()) return;
  const auto again = emu::ParseProfile(emu::FormatProfile(*profile), "output");
  Require(again.ok() && again->capabilities == profile->capabilities);
  // Whatever the file says, the driver and the model either work or refuse.
  try {
    testing::Fabric fabric(
        {.link = input.size() % 2 == 0 ? emu::LinkType::kInfiniBand : emu::LinkType::kRoce});
    const Device& device = fabric.AddDevice({.on_warning = [](std::string_view) {}},
                                            {.adapter = {.profile = *profile}});
    testing::Endpoint end(device,
                          {.qp = {.send_depth = 4, .receive_depth = 4}, .memory_bytes = 64});
    Connect(end, end);
  } catch (const testing::Error&) {
    return;
  }
}

void Faults(Bytes input) {
  if (!emu::ParseFaults(TextOf(input)).ok()) return;
  try {
    testing::Fabric fabric({.strict = false});
    const Device& device = fabric.AddDevice(
        {.command_timeout = absl::Seconds(1), .on_warning = [](std::string_view) {}});
    const testing::EndpointOptions small = {.qp = {.send_depth = 4, .receive_depth = 4},
                                            .memory_bytes = 64};
    testing::Endpoint alice(device, small), bob(device, small);
    fabric.Inject(TextOf(input));
    Connect(alice, bob);
    bob.PostReceives(1);
    alice.Send("hello");
    fabric.RunFor(absl::Seconds(1));
  } catch (const testing::Error&) {
    return;
  }
}

void Topologies(Bytes input) {
  const auto topology = emu::Topology::Parse(TextOf(input), "input", [](const std::string&) {});
  if (!topology.ok()) return;
  const auto again = emu::Topology::Parse(topology->ToText(), "output");
  Require(again.ok() && again->nodes.size() == topology->nodes.size() &&
          !topology->ToGraphviz().empty());
  const emu::Switches routed(*topology);
}

}  // namespace wick::fuzz
