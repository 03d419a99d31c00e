#include "wick/emu/capture.h"

#include <pcap/pcap.h>

#include <cerrno>

#include "absl/strings/str_cat.h"

namespace wick::emu {
namespace {

// Its first eight bytes are a little-endian time in seconds, with a 32-bit fraction.
// clang-format off
WICK_LAYOUT(ErfHeader, 16,
  (uint8_t,  type,           8, 31, 24)
  (bool,     varying_length, 8, 18)
  (uint16_t, record_length,  8, 15, 0)
  (uint16_t, wire_length,    12, 15, 0));
// clang-format on

constexpr uint8_t kErfInfiniBand = 21;
constexpr int kMaxFrameBytes = 65535;
constexpr int64_t kNanosPerSecond = 1'000'000'000;

using Handle = std::unique_ptr<pcap_t, decltype(&pcap_close)>;

}  // namespace

struct CaptureWriter::File {
  std::string path;
  LinkType link;
  Handle handle;
  std::unique_ptr<pcap_dumper_t, decltype(&pcap_dump_close)> dumper;
  std::vector<uint8_t> record{};
  int error = 0;
};

absl::StatusOr<std::unique_ptr<CaptureWriter>> CaptureWriter::Create(const std::string& path,
                                                                     LinkType link) {
  Handle handle(
      pcap_open_dead_with_tstamp_precision(link == LinkType::kInfiniBand ? DLT_ERF : DLT_EN10MB,
                                           kMaxFrameBytes, PCAP_TSTAMP_PRECISION_NANO),
      pcap_close);
  FILE* stream = fopen(path.c_str(), "we");
  if (stream == nullptr) return absl::ErrnoToStatus(errno, "cannot create the capture " + path);
  pcap_dumper_t* dumper = pcap_dump_fopen(handle.get(), stream);
  if (dumper == nullptr) {
    return absl::InternalError(
        absl::StrCat("cannot start ", path, ": ", pcap_geterr(handle.get())));
  }
  return std::unique_ptr<CaptureWriter>(new CaptureWriter(
      std::make_unique<File>(File{path, link, std::move(handle), {dumper, pcap_dump_close}})));
}

CaptureWriter::CaptureWriter(std::unique_ptr<File> file) : file_(std::move(file)) {}
CaptureWriter::~CaptureWriter() = default;

void CaptureWriter::Write(Time time, Bytes frame) {
  const int64_t seconds = time.count() / kNanosPerSecond;
  const int64_t nanos = time.count() % kNanosPerSecond;
  if (file_->link == LinkType::kInfiniBand) {
    ErfHeader erf;
    fw::Store(erf.w, seconds << 32 | (nanos << 32) / kNanosPerSecond);
    erf.set_type(kErfInfiniBand)
        .set_varying_length(true)
        .set_record_length(sizeof(erf) + frame.size())
        .set_wire_length(frame.size());
    file_->record.assign(fw::AsBytes(erf).begin(), fw::AsBytes(erf).end());
    file_->record.insert(file_->record.end(), frame.begin(), frame.end());
    frame = file_->record;
  }
  const auto size = static_cast<bpf_u_int32>(frame.size());
  const pcap_pkthdr header = {.ts = {seconds, nanos}, .caplen = size, .len = size};
  pcap_dump(reinterpret_cast<u_char*>(file_->dumper.get()), &header, frame.data());
  if (file_->error == 0 && ferror(pcap_dump_file(file_->dumper.get()))) file_->error = errno;
}

absl::Status CaptureWriter::Flush() {
  if (file_->error == 0 && pcap_dump_flush(file_->dumper.get()) != 0) file_->error = errno;
  if (file_->error == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(file_->error, "cannot write the capture " + file_->path);
}

absl::StatusOr<Capture> ReadCapture(const std::string& path) {
  char error[PCAP_ERRBUF_SIZE];
  const Handle handle(pcap_open_offline(path.c_str(), error), pcap_close);
  if (!handle) return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": ", error));
  const int type = pcap_datalink(handle.get());
  if (type != DLT_ERF && type != DLT_EN10MB) {
    return absl::InvalidArgumentError(absl::StrCat(path, " holds ",
                                                   pcap_datalink_val_to_description_or_dlt(type),
                                                   " frames, not Ethernet or InfiniBand in ERF"));
  }
  Capture capture{type == DLT_ERF ? LinkType::kInfiniBand : LinkType::kRoce, {}};
  const auto damage = [&](const char* cause) {
    return absl::DataLossError(
        absl::StrCat(path, ", frame ", capture.frames.size() + 1, ": ", cause));
  };
  pcap_pkthdr* header = nullptr;
  const u_char* data = nullptr;
  int result = 0;
  while ((result = pcap_next_ex(handle.get(), &header, &data)) == 1) {
    Bytes frame(data, header->caplen);
    if (type == DLT_ERF) {
      if (frame.size() < sizeof(ErfHeader)) return damage("the ERF header is cut short");
      const auto erf = fw::Load<ErfHeader>(data);
      if (erf.type() != kErfInfiniBand) return damage("the ERF record is not InfiniBand");
      frame = frame.subspan(sizeof(erf),
                            std::min<size_t>(erf.wire_length(), frame.size() - sizeof(erf)));
    }
    capture.frames.emplace_back(frame.begin(), frame.end());
  }
  if (result == PCAP_ERROR) return damage(pcap_geterr(handle.get()));
  return capture;
}

}  // namespace wick::emu
