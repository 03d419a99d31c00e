// Plays a capture of Ethernet frames, in pcap or pcapng.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "wick/emu/capture.h"

namespace wick::emu {

enum class Pace : uint8_t {
  kVirtual,   // The virtual clock jumps to the capture's time, and each frame comes at its own.
  kCaptured,  // The same gaps, and none sooner than on the real clock.
  kFull,      // Back to back, as on a link of 100 Gb/s.
};

// Takes "virtual", "captured" or "full".
absl::StatusOr<Pace> ParsePace(std::string_view name);

struct ReplayOptions {
  Pace pace = Pace::kVirtual;
  // Pads short frames, which a capture from their sender holds unpadded. Otherwise they are runts.
  bool pad = false;
  // Fills in checksums. A host that leaves them to its adapter captures frames before they are
  // filled in.
  bool mend_checksums = false;
};

// It reads one frame at a time, so the file may be of any size. It has no lock: once a host plays
// it, look at it only while no other thread uses that host.
class Replay {
 public:
  // Refuses a capture of another link type.
  static absl::StatusOr<std::shared_ptr<Replay>> Open(const std::string& path,
                                                      const ReplayOptions& options = {});

  // For a host. `now` is when the first frame is due, unless the pace puts it later.
  void Start(Time now);
  // `port` becomes the destination of frames whose capture has kept none.
  void Start(Time now, const Mac& port);
  // When the next frame is, or kNever.
  Time due() const { return due_; }
  Bytes frame() const { return frame_; }  // Good until Next.
  void Next();

  const ReplayOptions& options() const { return options_; }
  bool has_ended() const { return !has_frame_; }
  uint64_t frames_played() const { return played_; }
  // How many frames the capture holds only the start of. They are filled up with zeros.
  uint64_t frames_cut_short() const { return cut_short_; }
  // Of those played, how many were captured with a wrong IP, UDP or TCP checksum.
  uint64_t stale_checksums() const { return stale_; }
  // Once it has ended early, this says where the damage is.
  const absl::Status& status() const { return status_; }

 private:
  Replay(std::unique_ptr<CaptureReader> reader, const ReplayOptions& options)
      : reader_(std::move(reader)), options_(options) {}
  void Read();
  void CheckChecksums();

  std::unique_ptr<CaptureReader> reader_;
  ReplayOptions options_;
  bool has_frame_ = false, is_cut_short_ = false, is_stale_ = false, lacks_destination_ = false;
  Mac port_{};
  std::vector<uint8_t> frame_;
  Time captured_{}, shift_{}, due_ = kNever;
  uint64_t played_ = 0, cut_short_ = 0, stale_ = 0;
  absl::Status status_;
};

}  // namespace wick::emu
