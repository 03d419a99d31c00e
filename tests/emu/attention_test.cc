// The wake-up protocol by itself. A wake-up that is lost shows as a test that runs out of time.
#include "wick/internal/shared_fabric/attention.h"

#include <gtest/gtest.h>

#include <thread>

namespace wick::emu::internal {
namespace {

constexpr Time kForEver = std::chrono::hours(1);
bool HasNoInput() { return false; }

TEST(Attention, FollowsItsTable) {
  using enum Attention::State;
  struct Row {
    void (Attention::*event)();
    Attention::State from_polled, from_asleep, from_woken;
  };
  for (const Row& row : {Row{&Attention::WakeIfAsleep, kPolled, kWoken, kWoken},
                         Row{&Attention::Wake, kWoken, kWoken, kWoken},
                         Row{&Attention::OnPoll, kPolled, kPolled, kWoken},
                         Row{&Attention::OnArm, kAsleep, kAsleep, kWoken},
                         Row{&Attention::OnRound, kPolled, kPolled, kPolled}}) {
    Attention polled, asleep, woken;
    asleep.OnArm();
    woken.Wake();
    for (Attention* each : {&polled, &asleep, &woken}) (each->*row.event)();
    EXPECT_EQ(std::tuple(polled.state(), asleep.state(), woken.state()),
              std::tuple(row.from_polled, row.from_asleep, row.from_woken));
  }
}

TEST(Attention, AHelperThatWasWokenNeitherNapsNorSleeps) {
  Attention attention;
  attention.Wake();
  attention.Nap(kForEver);
  attention.Sleep(kForEver, HasNoInput);
  EXPECT_EQ(attention.state(), Attention::kWoken);
}

TEST(Attention, TheLastLookComesOnceSendersCanSeeTheSleep) {
  Attention attention;
  Attention::State at_last_look = Attention::kPolled;
  attention.Sleep(kForEver, [&] {
    at_last_look = attention.state();
    return true;
  });
  EXPECT_EQ(at_last_look, Attention::kAsleep);
}

TEST(Attention, TwoThreadsThatTakeTurnsLoseNoWakeUp) {
  constexpr int kTurns = 20'000;
  Attention attentions[2];
  std::atomic<int> turn = 0;
  const auto play = [&](int side) {
    const auto is_my_turn = [&] { return turn % 2 == side; };
    for (int i = 0; i < kTurns; ++i) {
      for (attentions[side].OnRound(); !is_my_turn(); attentions[side].OnRound()) {
        attentions[side].Sleep(kForEver, is_my_turn);
      }
      ++turn;
      attentions[1 - side].Wake();
    }
  };
  std::thread other(play, 1);
  play(0);
  other.join();
  EXPECT_EQ(turn, 2 * kTurns);
}

}  // namespace
}  // namespace wick::emu::internal
