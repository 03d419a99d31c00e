// $WICK_TRACE_FOLDER, which gives the traces of a whole suite to wick coverage.
#include "support/support.h"
#include "wick/internal/os/files.h"
#include "wick/trace.h"

namespace wick::testing {
namespace {

class TraceFolder : public ::testing::Test {
 protected:
  static constexpr char kVariable[] = "WICK_TRACE_FOLDER";

  TraceFolder() {
    if (const char* value = getenv(kVariable)) outer_value_ = value;
    setenv(kVariable, folder.c_str(), 1);
  }
  ~TraceFolder() override {
    outer_value_ ? setenv(kVariable, outer_value_->c_str(), 1) : unsetenv(kVariable);
  }

  const internal::ScratchFolder scratch = Must(internal::ScratchFolder::CreateTemporary());
  const fs::path folder = scratch.path() / "traces";

 private:
  std::optional<std::string> outer_value_;
};

TEST_F(TraceFolder, GetsAFileFromEachFabric) {
  Fabric().AddDevice();
  Fabric().AddDevice({}, emu::FunctionOptions());
  int traces_with_records = 0;
  for (const auto& file : fs::directory_iterator(folder)) {
    if (trace::Record record; Must(trace::Reader::Open(file.path())).Next(record))
      ++traces_with_records;
  }
  EXPECT_EQ(traces_with_records, 2);
}

TEST_F(TraceFolder, GivesWayToAFabricsOwnPath) {
  const Fabric fabric({.trace = scratch.path() / "own"});
  EXPECT_TRUE(fs::exists(scratch.path() / "own"));
  EXPECT_FALSE(fs::exists(folder));
}

TEST_F(TraceFolder, IsNamedIfItCannotBeWritten) {
  Must(internal::WriteFile(folder, "a file, not a folder"));
  EXPECT_THAT([] { Fabric(); }, ::testing::ThrowsMessage<Error>(HasSubstr(kVariable)));
}

}  // namespace
}  // namespace wick::testing
