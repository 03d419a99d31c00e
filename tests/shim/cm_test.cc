// librdmacm between the two adapters of `wick run --node 1,2`.
#include <gtest/gtest.h>

#include <fstream>
#include <future>
#include <thread>

#include "shim/verbs.h"

namespace verbs {
namespace {

bool IsAsleep(pid_t thread) {
  std::string status;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), status);
  return status.find(") S ") != std::string::npos;
}

class Cm : public testing::Test {
 protected:
  static constexpr uint16_t kPort = 7000;
  static constexpr int kInvalidServiceId = 8, kConsumerReject = 28;

  static std::shared_ptr<rdma_event_channel> MakeChannel() {
    return Own(rdma_create_event_channel(), rdma_destroy_event_channel, "making a channel");
  }

  void Ask(std::string_view words) {
    rdma_conn_param parameters = Parameters(words);
    Must(rdma_connect(client_.get(), &parameters), "rdma_connect");
  }

  std::shared_ptr<rdma_event_channel> active_ = MakeChannel(), passive_ = MakeChannel();
  std::shared_ptr<rdma_cm_id> listener_ = Listen(passive_.get(), "198.18.0.2", kPort);
  std::shared_ptr<rdma_cm_id> client_ = Resolve(active_.get(), "198.18.0.2", kPort);
  std::shared_ptr<rdma_cm_id> client_qp_ = AddQp(client_.get());
};

TEST_F(Cm, PrivateDataGoesBothWaysAndBothEndsSeeADisconnect) {
  Ask("hello");
  const CmEvent request = Expect(passive_.get(), RDMA_CM_EVENT_CONNECT_REQUEST);
  const auto server = Own(request.id, rdma_destroy_id, "the request");
  EXPECT_STREQ(request.private_data.c_str(), "hello");
  EXPECT_EQ(request.private_data.size(), 56);
  const auto server_qp = AddQp(server.get());
  rdma_conn_param parameters = Parameters("welcome");
  ASSERT_EQ(rdma_accept(server.get(), &parameters), 0);
  EXPECT_STREQ(Expect(active_.get(), RDMA_CM_EVENT_ESTABLISHED).private_data.c_str(), "welcome");
  Expect(passive_.get(), RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(rdma_get_dst_port(server.get()), rdma_get_src_port(client_.get()));

  ASSERT_EQ(rdma_disconnect(server.get()), 0);
  EXPECT_EQ(NextEvent(active_.get()).type, RDMA_CM_EVENT_DISCONNECTED);
  rdma_disconnect(client_.get());
  EXPECT_EQ(NextEvent(passive_.get()).type, RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(Cm, ARejectionCarriesItsReason) {
  Ask("");
  const auto server =
      Own(Expect(passive_.get(), RDMA_CM_EVENT_CONNECT_REQUEST).id, rdma_destroy_id, "the request");
  ASSERT_EQ(rdma_reject(server.get(), "go away", 8), 0);
  const CmEvent answer = Expect(active_.get(), RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(answer.status, kConsumerReject);
  EXPECT_STREQ(answer.private_data.c_str(), "go away");
}

TEST_F(Cm, APortWithNoListenerRejects) {
  listener_.reset();
  Ask("");
  EXPECT_EQ(Expect(active_.get(), RDMA_CM_EVENT_REJECTED).status, kInvalidServiceId);
}

TEST_F(Cm, AListenerMayBeALittleLate) {
  listener_.reset();
  Ask("early");
  listener_ = Listen(passive_.get(), "198.18.0.2", kPort);
  const CmEvent request = Expect(passive_.get(), RDMA_CM_EVENT_CONNECT_REQUEST);
  EXPECT_STREQ(request.private_data.c_str(), "early");
  rdma_destroy_id(request.id);
}

// rping and its like close their channel under the thread that waits on it.
TEST_F(Cm, AWaitForAnEventOutlivesItsDescriptor) {
  const Adapter adapter;
  const std::jthread keeps_calls_waiting([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) adapter.MakeCq();
  });
  for (int round = 0; round < 100; ++round) {
    const auto id = StartResolving(active_.get(), "198.18.0.2", kPort);
    rdma_event_channel copy = {dup(active_->fd)};
    std::atomic<pid_t> waiter = 0;
    auto error = std::async(std::launch::async, [&] {
      Expect(&copy, RDMA_CM_EVENT_ADDR_RESOLVED);
      waiter = gettid();
      rdma_cm_event* event = nullptr;
      return rdma_get_cm_event(&copy, &event) == 0 ? rdma_ack_cm_event(event) : errno;
    });
    while (waiter == 0 || !IsAsleep(waiter))
      ASSERT_NE(error.wait_for(0s), std::future_status::ready);
    close(copy.fd);
    ASSERT_EQ(rdma_resolve_route(id.get(), 2000), 0);
    ASSERT_EQ(error.get(), 0);
  }
}

TEST_F(Cm, BadRequestsAreRefused) {
  const auto error_of = [](const std::function<void()>& work) {
    try {
      work();
      return 0;
    } catch (const std::system_error& error) {
      return error.code().value();
    }
  };
  EXPECT_EQ(error_of([&] { Listen(passive_.get(), "198.18.0.2", kPort); }), EADDRINUSE);
  EXPECT_NE(error_of([&] { Listen(passive_.get(), "198.18.0.9", kPort); }), 0);
  EXPECT_EQ(error_of([&] { Ask(std::string(57, 'x')); }), EINVAL);
}

}  // namespace
}  // namespace verbs
