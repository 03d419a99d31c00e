// Runs random verbs and rdma_cm programs, and prints what each call did, in words that are the same
// wherever the calls behave alike.
//
// Each line of input is a seed, and then the numbers of any calls to leave out. The answer has a
// line for each call that was made, and then "end".
//
// With --cut-links the programs cut and mend the link instead. Such a program prints "cable STATE"
// for each change that it wants, and waits for a line of input that says that it has been made.
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>
#include <iterator>
#include <set>
#include <sstream>

#include "differential/world.h"

namespace differential {
namespace {

constexpr size_t kRandomCalls = 40, kRandomLinkCalls = 16;
constexpr unsigned kSecondsForAProgram = 120;

struct Step {
  Kind kind;
  uint64_t seed;
  uint32_t odd_one_in;
  bool is_needed = false;
};

std::vector<Step> Generate(uint64_t seed) {
  std::mt19937_64 random(seed);
  const bool is_about_cm = random() % 5 == 0;
  std::vector<Kind> known, weighted;
  for (const auto family : {MemoryCalls, QueueCalls, QpCalls, TrafficCalls, CmCalls}) {
    // Each program leans towards some families, and so gets deep into them.
    const uint32_t liking = family == CmCalls ? (is_about_cm ? 20 : 0) : 1 + random() % 3;
    for (const Kind& kind : family()) {
      known.push_back(kind);
      weighted.insert(weighted.end(), size_t{kind.weight} * liking, kind);
    }
  }

  // An opening makes enough objects for the random calls to have something to act on.
  constexpr const char* kOpenings[] = {"create_rc create_rc",
                                       "alloc_mw create_rc create_rc",
                                       "create_srq create_rc create_rc",
                                       "create_uc create_uc",
                                       "create_ah create_ud create_ud",
                                       "open_xrcd create_srq create_xrc_send create_xrc_recv"};
  std::istringstream opening(
      is_about_cm ? "cm_listen cm_connect"
                  : std::string("alloc_pd reg_mr create_channel create_cq ") +
                        kOpenings[random() % std::size(kOpenings)] + " connect post_recv");
  std::vector<Step> steps;
  for (std::string name; opening >> name;) {
    steps.push_back({*std::ranges::find(known, name, &Kind::name), random(), 200});
  }
  const uint32_t odd_one_in = 6 << random() % 4;
  for (size_t i = 0; i < (is_about_cm ? kRandomCalls / 2 : kRandomCalls); ++i) {
    steps.push_back({weighted[random() % weighted.size()], random(), odd_one_in});
  }
  return steps;
}

std::vector<Step> GenerateCuts(uint64_t seed) {
  std::mt19937_64 random(seed);
  const std::vector<Kind> known = LinkCalls();
  std::vector<Kind> weighted;
  for (const Kind& kind : known) weighted.insert(weighted.end(), kind.weight, kind);
  std::vector<Step> steps;
  const auto add = [&](const Kind& kind) { steps.push_back({kind, random(), UINT32_MAX}); };
  add(*std::ranges::find(known, std::string("link_connect"), &Kind::name));
  for (size_t i = 0; i < kRandomLinkCalls; ++i) add(weighted[random() % weighted.size()]);
  // The next program needs a link, so this call cannot be left out.
  add(*std::ranges::find(known, std::string("link_restore"), &Kind::name));
  steps.back().is_needed = true;
  return steps;
}

// It leaves its objects for the end of the process to destroy.
[[noreturn]] void RunProgram(uint64_t seed, bool cuts_links, const std::set<size_t>& left_out) {
  alarm(kSecondsForAProgram);
  std::string said;
  try {
    World& world = *new World;
    world.scatters_to_cqes = seed % 2 == 0;
    setenv("MLX5_SCATTER_TO_CQE", world.scatters_to_cqes ? "1" : "0", 1);
    const std::vector<Step> steps = cuts_links ? GenerateCuts(seed) : Generate(seed);
    for (size_t number = 0; number < steps.size(); ++number) {
      if (left_out.contains(number) && !steps[number].is_needed) continue;
      Call call(steps[number].seed, steps[number].odd_one_in);
      try {
        errno = 0;
        steps[number].kind.make(world, call);
      } catch (const Skipped&) {
        continue;
      } catch (const std::system_error& error) {
        call.Note(std::string("broke: ") + error.what());
      }
      said += std::to_string(number) + " " + steps[number].kind.name + call.Text() + "\n";
    }
  } catch (const std::exception& error) {
    said += std::string("died -> ") + error.what() + "\n";
  }
  std::cout << said << std::flush;
  _exit(0);
}

}  // namespace
}  // namespace differential

int main(int count, char** arguments) {
  const bool cuts_links = count > 1 && std::string_view(arguments[1]) == "--cut-links";
  // libmlx5 would dump each error completion among the answers.
  setenv("MLX5_DEBUG_FILE", "/dev/null", 1);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    uint64_t seed = 0;
    words >> seed;
    const pid_t child = fork();
    if (child == 0)
      differential::RunProgram(seed, cuts_links, {std::istream_iterator<size_t>(words), {}});
    int status = -1;
    waitpid(child, &status, 0);
    if (status != 0) std::cout << "died -> status " << status << "\n";
    std::cout << "end" << std::endl;
  }
}
