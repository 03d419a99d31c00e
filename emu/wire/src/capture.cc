#include "wick/emu/capture.h"

#include <fcntl.h>
#include <pcap/pcap.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "cooked.h"
#include "wick/internal/wire/unzipped.h"
#include "wick/status_macros.h"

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

const char* CauseOfFailure(FILE* stream, const char* by_libpcap) {
  return errno == internal::kDamagedGzip && ferror(stream) != 0
             ? "its gzip data is damaged or cut short"
             : by_libpcap;
}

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

struct CaptureReader::File {
  std::string path;
  Handle handle;
  uint64_t frames_read = 0;
  std::vector<uint8_t> uncooked{};
};

absl::StatusOr<std::unique_ptr<CaptureReader>> CaptureReader::Open(const std::string& path) {
  FILE* stream =
      internal::OpenUnzipped(wick::internal::UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)));
  if (stream == nullptr) return absl::ErrnoToStatus(errno, "cannot read " + path);
  return OfStream(stream, path);
}

absl::StatusOr<std::unique_ptr<CaptureReader>> CaptureReader::OfStream(FILE* stream,
                                                                       const std::string& name) {
  char error[PCAP_ERRBUF_SIZE];
  Handle handle(pcap_fopen_offline_with_tstamp_precision(stream, PCAP_TSTAMP_PRECISION_NANO, error),
                pcap_close);
  if (!handle) {
    const char* cause = CauseOfFailure(stream, error);
    fclose(stream);
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read ", name, " as pcap or pcapng: ", cause,
                     "; unpack it if it is compressed, except by gzip"));
  }
  const int type = pcap_datalink(handle.get());
  if (type != DLT_ERF && type != DLT_EN10MB && type != DLT_LINUX_SLL && type != DLT_LINUX_SLL2) {
    return absl::InvalidArgumentError(absl::StrCat(name, " holds ",
                                                   pcap_datalink_val_to_description_or_dlt(type),
                                                   " frames, not Ethernet or InfiniBand in ERF"));
  }
  return std::unique_ptr<CaptureReader>(
      new CaptureReader(std::make_unique<File>(File{name, std::move(handle)})));
}

CaptureReader::CaptureReader(std::unique_ptr<File> file) : file_(std::move(file)) {}
CaptureReader::~CaptureReader() = default;

LinkType CaptureReader::link() const {
  return pcap_datalink(file_->handle.get()) == DLT_ERF ? LinkType::kInfiniBand : LinkType::kRoce;
}

absl::StatusOr<bool> CaptureReader::Read(CapturedFrame& frame) {
  pcap_t* handle = file_->handle.get();
  const auto offset = ftello(pcap_file(handle));
  const auto damage = [&](const char* cause) {
    const std::string place = offset >= 0 ? absl::StrCat(" (from byte ", offset, " on)") : "";
    return absl::DataLossError(
        absl::StrCat(file_->path, ", frame ", file_->frames_read + 1, ": ", cause, place));
  };
  pcap_pkthdr* header = nullptr;
  const u_char* data = nullptr;
  const int result = pcap_next_ex(handle, &header, &data);
  if (result == PCAP_ERROR) return damage(CauseOfFailure(pcap_file(handle), pcap_geterr(handle)));
  if (result != 1) return false;
  // Leaves room for the sums of times that hosts make.
  if (static_cast<uint64_t>(header->ts.tv_sec) > UINT32_MAX) {
    return damage("its time is not between 1970 and 2106");
  }
  frame = {std::chrono::seconds(header->ts.tv_sec) + Time(header->ts.tv_usec),
           {data, header->caplen},
           header->len};
  if (link() == LinkType::kInfiniBand) {
    if (frame.bytes.size() < sizeof(ErfHeader)) return damage("the ERF header is cut short");
    const auto erf = fw::Load<ErfHeader>(data);
    if (erf.type() != kErfInfiniBand) return damage("the ERF record is not InfiniBand");
    frame.size_on_wire = erf.wire_length();
    frame.bytes = frame.bytes.subspan(
        sizeof(erf), std::min<size_t>(erf.wire_length(), frame.bytes.size() - sizeof(erf)));
  }
  if (const int type = pcap_datalink(handle);
      (type == DLT_LINUX_SLL || type == DLT_LINUX_SLL2) &&
      !internal::Uncook(type == DLT_LINUX_SLL2, frame, file_->uncooked)) {
    return damage("the cooked header is cut short");
  }
  ++file_->frames_read;
  return true;
}

absl::StatusOr<Capture> ReadCapture(const std::string& path) {
  WICK_ASSIGN_OR_RETURN(const auto reader, CaptureReader::Open(path));
  Capture capture{reader->link(), {}};
  for (CapturedFrame frame;;) {
    WICK_ASSIGN_OR_RETURN(const bool has_frame, reader->Read(frame));
    if (!has_frame) return capture;
    capture.frames.emplace_back(frame.bytes.begin(), frame.bytes.end());
  }
}

}  // namespace wick::emu
