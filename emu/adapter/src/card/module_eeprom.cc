#include "wick/internal/adapter/module_eeprom.h"

#include <numeric>

#include "absl/strings/str_format.h"

namespace wick::emu::internal {
namespace {

constexpr uint8_t kQsfp28 = 0x11, kSff8636Revision2_5 = 0x07, kFixedCable = 0x23, k64b66b = 0x05;
constexpr uint8_t kSeeExtended = 0x80, kActiveCopper = 0xc0, kActiveCopper100G = 0x08;
constexpr uint8_t kMonitorsTemperatureAndVoltage = 0x30;
constexpr uint8_t kRateIsExtended = 0xff, kQuarterGigabauds = 103;
constexpr int kStepsPerDegree = 256, kStepsPerMillivolt = 10;
constexpr int kLowAlarmDegrees = -10, kLowWarningDegrees = 0;

}  // namespace

ModuleEeprom ReadModuleEeprom(const PhysicalLayer& cable, uint64_t guid) {
  using namespace sff;
  ModuleEeprom bytes{};
  const auto put_text = [&](uint32_t at, int size, const std::string& text) {
    std::ranges::copy(absl::StrFormat("%-*s", size, text), &bytes[at]);
  };
  const auto put_numbers = [&](uint32_t at, int steps, std::initializer_list<int> values) {
    for (const int each : values)
      fw::Store(&bytes[std::exchange(at, at + 2)], fw::Be16(each * steps));
  };
  const int degrees = cable.degrees();
  bytes[kIdentifier] = bytes[kUpperIdentifier] = kQsfp28;
  bytes[kRevision] = kSff8636Revision2_5;
  bytes[kTemperatureFlags] = (cable.is_overheated() ? kHighAlarm : 0) |
                             (degrees >= PhysicalLayer::kWarningDegrees ? kHighWarning : 0) |
                             (degrees <= kLowAlarmDegrees ? kLowAlarm : 0) |
                             (degrees <= kLowWarningDegrees ? kLowWarning : 0);
  put_numbers(kTemperature, kStepsPerDegree, {degrees});
  put_numbers(kVoltage, kStepsPerMillivolt, {3300});

  bytes[kConnector] = kFixedCable;
  bytes[kCompliance] = kSeeExtended;
  bytes[kEncoding] = k64b66b;
  bytes[kSignalRate] = kRateIsExtended;
  bytes[kMetres] = 2;
  bytes[kTechnology] = kActiveCopper;
  put_text(kVendorName, 16, "Wick");
  put_text(kPartNumber, 16, "WICK-CABLE-2M");
  put_text(kPartRevision, 2, "A1");
  bytes[kHottestCase] = PhysicalLayer::kWarningDegrees;
  bytes[kExtendedCompliance] = kActiveCopper100G;
  put_text(kSerialNumber, 16, absl::StrFormat("%016X", guid));
  put_text(kDate, 8, "240101");
  bytes[kMonitors] = kMonitorsTemperatureAndVoltage;
  bytes[kExtendedSignalRate] = kQuarterGigabauds;
  bytes[kBaseChecksum] = std::accumulate(&bytes[kUpperIdentifier], &bytes[kBaseChecksum], 0);
  bytes[kExtendedChecksum] =
      std::accumulate(&bytes[kExtendedCompliance], &bytes[kExtendedChecksum], 0);

  put_numbers(kTemperatureLimits, kStepsPerDegree,
              {PhysicalLayer::kShutdownDegrees, kLowAlarmDegrees, PhysicalLayer::kWarningDegrees,
               kLowWarningDegrees});
  put_numbers(kVoltageLimits, kStepsPerMillivolt, {3600, 3000, 3465, 3135});
  return bytes;
}

}  // namespace wick::emu::internal
