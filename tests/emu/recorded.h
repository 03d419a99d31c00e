// For tests that provoke a cause on record for a real adapter, and expect the recorded result.
#pragma once

#include "support/raw.h"
#include "support/records.h"
#include "wick/gid.h"

namespace wick::testing {

class OnRecord : public ::testing::Test {
 protected:
  static void ExpectCqe(const Completion& completion, const std::string& cause) {
    const Row record = Record("error-cqes", cause);
    EXPECT_EQ(static_cast<int>(completion.syndrome), Number(record.at("syndrome"))) << cause;
    EXPECT_EQ(static_cast<int>(completion.vendor_syndrome), Number(record.at("vendor_syndrome")))
        << cause;
    EXPECT_EQ(completion.is_receive(), record.at("side") == "responder") << cause;
  }

  template <class Reply>
  static void ExpectRefusal(const Reply& reply, const std::string& cause) {
    const Row record = Record("command-failures", cause);
    EXPECT_EQ(std::string(Reply::kLayout.name), record.at("command"));
    EXPECT_EQ(reply.syndrome(), Number(record.at("syndrome")));
    EXPECT_NE(reply.status(), fw::CommandStatus::kOk);
    if (!record.at("status").empty()) {
      EXPECT_EQ(static_cast<int>(reply.status()), Number(record.at("status")));
    }
  }

  static std::string Behaviour(const std::string& scenario) {
    return Record("behaviour", scenario).at("observed");
  }

  Fabric fabric;
};

}  // namespace wick::testing
